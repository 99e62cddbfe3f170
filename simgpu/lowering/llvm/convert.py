"""convert-to-llvm: leaves only the llvm and rocdl dialects.

A memref argument becomes a pointer. The memrefs' dynamic sizes follow all the other arguments, as i32.
"""

from simgpu.ir.attributes import UNIT, DenseArray, Integer, Opaque
from simgpu.ir.core import Op, Value
from simgpu.ir.mlir.printer import values_of
from simgpu.ir.types import FunctionType, MemRefType
from simgpu.lowering.builder import Builder
from simgpu.lowering.canonicalize import fold_casts
from simgpu.lowering.config import choose_target, dynamic_sizes, wave_size
from simgpu.lowering.formulas import Term
from simgpu.lowering.llvm import arithmetic, vectors
from simgpu.lowering.llvm.branches import flatten
from simgpu.lowering.llvm.memory import Memory
from simgpu.lowering.llvm.types import GLOBAL, llvm_type
from simgpu.lowering.llvm.variables import convert_constants
from simgpu.lowering.rewriter import functions, remove_dead_code, replace_op, rewrite
from simgpu.program.types import I16, I32

_NOPS_AFTER_MFMA = 3  # of 8 wait states each. The slowest MFMA needs 20


def convert_to_llvm(module: Op) -> None:
    convert_constants(module)
    for function in functions(module):
        if function.name != "func.func" or function.attributes["function_type"].results:
            raise function.error("only a func.func that returns nothing is converted, as `bufferize` leaves one")
        memory = _convert_signature(function)
        rewrite(function, memory.patterns() | {"cf.assert": _trap_unless})
        _wait_for_mfmas(function)
        flatten(function)
        rewrite(function, vectors.PATTERNS)
        rewrite(function, arithmetic.PATTERNS)
        remove_dead_code(function)
        for op in function.walk():
            if op.name == "arith.constant":
                arithmetic.convert_constant(op)
            elif op is not function and not op.name.startswith(("llvm.", "rocdl.")):
                raise op.error("this operation has no conversion to the LLVM dialect")
        for value in (value for op in function.walk() for value in values_of(op)):
            value.type = llvm_type(value.type)
        rewrite(function, {"llvm.bitcast": fold_casts})  # many do nothing, now that the types are LLVM's
        remove_dead_code(function)
        _make_kernel(function)
        replace_op(module, function, [*memory.globals, function])


def _convert_signature(function: Op) -> Memory:
    """The arguments keep their types as attributes, so that a launch can still check and size them."""
    old, dynamic = function.body.arguments, dynamic_sizes(function)
    stated = function.attributes.get("arg_attrs") or [{}] * len(old)
    pointers = {value: Value(GLOBAL, value.name) for value in old if isinstance(value.type, MemRefType)}
    sizes = {(value, axis): Value(I32, f"{value.name}_size{axis}" if value.name else "") for value, axis in dynamic}
    function.attributes["arg_attrs"] = (
        *(
            own if llvm_type(value.type) == value.type and value not in pointers else own | {"simgpu.type": value.type}
            for value, own in zip(old, stated)
        ),
        *({"simgpu.size": {"argument": old.index(value), "axis": axis}} for value, axis in sizes),
    )
    function.body.arguments = [*(pointers.get(value, value) for value in old), *sizes.values()]
    return Memory(function, pointers, sizes)


def _trap_unless(op: Op, build: Builder) -> list[Value]:
    with build.when((~Term(build, op.operands[0])).value) as failed:
        failed.op("llvm.intr.trap")
    return []


def _wait_for_mfmas(function: Op) -> None:
    """LLVM 22 counts wait states along one path only, so it pads too little where a masked store may be skipped."""
    ops = function.body.ops
    places = [at for at, op in enumerate(ops) if any(inner.name.startswith("rocdl.mfma.") for inner in op.walk())]
    for at in places[-1:]:
        fence = Op("rocdl.sched.barrier", attributes={"mask": Opaque("rocdl.sched_group_mask", "none")})
        nops = [Op("rocdl.s.nop", attributes={"count": Integer(7, I16)}) for _ in range(_NOPS_AFTER_MFMA)]
        ops[at + 1 : at + 1] = [fence, *nops]


def _make_kernel(function: Op) -> None:
    target, attributes = choose_target(function), function.attributes
    if block := attributes.pop("gpu.known_block_size", None):
        attributes["rocdl.reqd_work_group_size"] = DenseArray(block, I32)
    if len(target.wave_sizes) > 1:
        attributes["target_features"] = Opaque("llvm.target_features", f'["+wavefrontsize{wave_size(function)}"]')
    attributes["function_type"] = FunctionType(tuple(value.type for value in function.body.arguments), ())
    attributes["rocdl.kernel"] = UNIT
    function.name = "llvm.func"
