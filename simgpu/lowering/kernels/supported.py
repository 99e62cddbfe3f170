"""What `bufferize` takes. It refuses anything else here, by name and line."""

from simgpu.ir.core import Op
from simgpu.ir.types import TensorType
from simgpu.lowering.kernels import decompose
from simgpu.lowering.structured import Structured, is_structured
from simgpu.program.types import FloatType, IndexType, IntegerType, Type, width_of

MAX_LINALG_OPS = 1000
BITCASTS = ("iree_tensor_ext.bitcast", "flow.tensor.bitcast")
RESHAPES = ("tensor.cast", "tensor.collapse_shape", "tensor.expand_shape", "tensor.reshape")
_SCALARS = ("tensor.dim", "tensor.extract", "affine.apply", "cf.assert")
_RETURNS = ("func.return", "util.return")
_OTHERS = (*BITCASTS, *RESHAPES, *_RETURNS, "arith.constant", "tensor.empty", "tensor.from_elements")


def check_supported(function: Op) -> None:
    ops = function.body.ops
    for value in function.body.arguments:
        _check_type(function, value.type)
    for op in ops:
        _check_op(op)
    if len(function.regions[0].blocks) > 1 or not ops or ops[-1].name not in _RETURNS or not ops[-1].operands:
        raise function.error("only a function of one block that returns tensors is compiled")
    for result in ops[-1].operands:
        if not isinstance(result.type, TensorType) or width_of(result.type) in range(2, 8):
            raise ops[-1].error(f"a result must be a tensor of whole bytes or of i1, not {result.type}")
    if sum(map(is_structured, ops)) > MAX_LINALG_OPS:
        raise function.error(f"it has more than {MAX_LINALG_OPS} linalg operations")


def _is_scalar(op: Op) -> bool:
    known = op.name.startswith(("arith.", "math.")) or op.name in _SCALARS
    return known and not any(isinstance(value.type, TensorType) for value in op.results)


def _check_op(op: Op) -> None:
    if not (_is_scalar(op) or is_structured(op) or op.name in _OTHERS):
        raise op.error("run decompose first" if decompose.is_composite(op) else "this operation is not compiled")
    for value in op.operands + op.results:
        _check_type(op, value.type)
        if op.name in BITCASTS and None in getattr(value.type, "shape", ()):
            raise op.error("a bitcast of dynamic shape is not compiled")
    if is_structured(op):
        for inner in op.body.ops:
            if not _is_scalar(inner) and inner.name not in ("linalg.index", "linalg.yield"):
                raise inner.error("only arith and math operations are compiled in the body of a linalg operation")
            for value in inner.results:
                _check_type(inner, value.type)
        checks = [inner for inner in op.body.ops if inner.name in ("cf.assert", "tensor.extract")]
        if checks and checks[-1].name == "cf.assert":
            raise checks[-1].error(
                "in a body, it is compiled only before a `tensor.extract`, as a check of its indices"
            )
        if [view.value.type for view in Structured.of(op).outputs] != [result.type for result in op.results]:
            raise op.error("its results must have the types of its `outs`")


def _check_type(op: Op, type: Type) -> None:
    if str(type) == "!hal.buffer_view":
        raise op.error(f"{type} is not compiled: give the function as it is before IREE wraps it, on tensors")
    element = type.element if isinstance(type, TensorType) else type
    signless = isinstance(element, IntegerType) and not element.signedness and element.width <= 64
    if not signless and not isinstance(element, FloatType | IndexType):
        raise op.error(f"{type} is not compiled: only floats, signless integers and tensors of them are")
    if isinstance(type, TensorType):
        if 0 in type.shape or type.encoding is not None:
            raise op.error(f"{type} is not compiled: a tensor needs sizes above 0, and no encoding")
        if None in type.shape and width_of(type) in range(2, 8):
            raise op.error(f"{type} is not compiled: elements that share their bytes need a static shape")
