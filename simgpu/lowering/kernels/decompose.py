"""decompose: writes softmax, attention, quantized matmuls, slices and the like as plain generics, on tensors."""

import math

from simgpu.ir.core import Op, Value
from simgpu.lowering.builder import Builder
from simgpu.lowering.formulas import Term
from simgpu.lowering.indexing import Dims, Window
from simgpu.lowering.kernels import slices
from simgpu.lowering.kernels.generics import Loops, generic_of, inlined
from simgpu.lowering.rewriter import Pattern, remove_dead_code, rewrite
from simgpu.lowering.structured import Structured, View, dims_of, generic, static_shape
from simgpu.program.types import F32, I1, FloatType, Type, width_of


def decompose(module: Op) -> None:
    rewrite(module, PATTERNS)
    remove_dead_code(module)


def is_composite(op: Op) -> bool:
    return _has_unit_axis(op) if op.name == "linalg.generic" else op.name in PATTERNS


def _working_type(op: Op, element: Type) -> Type:
    if not isinstance(element, FloatType) or not op.results:
        raise op.error("it is compiled only on tensors of floats")
    return element if width_of(element) > 32 else F32


def _maximum_and_sum(loops: Loops, scores: View, rows: Dims, working: Type) -> tuple[View, View]:
    """Of each row: its largest score, and the sum of the exponentials of the scores less that."""
    top = loops.map([scores], loops.filled(rows, working, -math.inf), lambda x, top: top.maximum(x.to(working)))
    return top, loops.map([scores, top], loops.filled(rows, working, 0), lambda x, top, sum: sum + _weight(x, top))


def _weight(score: Term, top: Term) -> Term:
    return (score.to(top.element) - top).op("math.exp")


def softmax(op: Op, build: Builder) -> Value:
    dims = tuple(range(len(static_shape(op.operands[0]))))
    x, output = (View(value, dims) for value in op.operands)
    loops, rows = Loops(build, [x]), tuple(dim for dim in dims if dim != op.attributes["dimension"])
    top, total = _maximum_and_sum(loops, x, rows, _working_type(op, x.element))
    return loops.map([x, top, total], output, lambda x, top, sum, out: (_weight(x, top) / sum).to(out.element)).value


def attention(op: Op, build: Builder) -> Value:
    """The weights are narrowed to the type of V before they are normalised, as in flash attention."""
    views = [View(value, dims_of(op, map)) for value, map in zip(op.operands, op.attributes["indexing_maps"])]
    q, k, v, scale, *masks, output = views
    if op.attributes.get("is_causal") or any(view.dims != tuple(view.loops) for view in views):
        raise op.error("it is compiled only with a loop along each axis, and with any mask as an operand")
    loops, working = Loops(build, views), _working_type(op, op.body.arguments[0].type)
    dims = tuple(dim for dim in dict.fromkeys(q.loops + k.loops) if dim in v.loops + output.loops)

    def score(product: Term, scale: Term, *masks_and_output: Term) -> Term:
        result = inlined(op.body, (product * scale.to(working)).to(op.body.arguments[0].type)).to(working)
        for mask in masks_and_output[:-1]:
            is_bias = isinstance(mask.element, FloatType)
            result = result + mask.to(working) if is_bias else mask.to(I1).choose(result, -math.inf)
        return result

    def weighted(score: Term, top: Term, value: Term, sum: Term) -> Term:
        return sum + _weight(score, top).to(value.element).to(working) * value.to(working)

    products = loops.map([q, k], loops.filled(dims, working, 0), lambda q, k, sum: sum + q.to(working) * k.to(working))
    scores = loops.map([products, scale, *masks], loops.empty(dims, working), score)
    top, total = _maximum_and_sum(loops, scores, tuple(dim for dim in dims if dim in output.dims), working)
    sums = loops.map([scores, top, v], loops.filled(output.dims, working, 0), weighted)
    return loops.map([sums, total], output, lambda sum, total, out: (sum / total).to(out.element)).value


def quantized_matmul(op: Op, build: Builder) -> Value:
    """Σ(a - p)(b - q) is Σab - q Σa - p Σ(b - q), even as it wraps. Only Σab is a matmul, and its factors are bytes."""
    a, b, p, q, c = Structured.of(op).views
    loops, type = Loops(build, [a, b]), c.element
    if isinstance(type, FloatType) or not op.results:
        raise op.error("it is compiled only on tensors of integers")

    def start(view: View) -> View:
        return loops.filled(tuple(dim for dim in view.dims if dim in c.dims), type, 0)

    rows = loops.map([a], start(a), lambda a, sum: sum + a.to(type))
    columns = loops.map([b, q], start(b), lambda b, q, sum: sum + (b.to(type) - q.to(type)))
    products = loops.map([a, b], c, lambda a, b, sum: sum + a.to(type) * b.to(type))
    terms = [products, rows, columns, p, q]
    return loops.map(terms, c, lambda ab, a, b, p, q, _: ab - q.to(type) * a - p.to(type) * b).value


def _has_unit_axis(op: Op) -> bool:
    """Whether a result is indexed by a constant, as PyTorch writes a reduction with `keepdim`."""
    maps = op.attributes["indexing_maps"][len(op.operands) - len(op.results) :]
    return any(0 in map.results for map in maps)


def drop_unit_axes(op: Op, build: Builder) -> list[Value] | None:
    """The generic runs without those axes, between two copies that take them away and put them back."""
    if not _has_unit_axis(op):
        return None
    views = [View(value, dims_of(op, map)) for value, map in zip(op.operands, op.attributes["indexing_maps"])]
    inputs, outputs = views[: -len(op.results)], views[-len(op.results) :]
    others = {pair for view in outputs for pair in zip(view.dims, view.shape) if isinstance(pair[0], Window)}
    if others != {(Window(), 1)}:
        return None
    loops = Loops(build, outputs)
    starts = [loops.map([view], loops.empty(tuple(view.loops), view.element), lambda x, _: x) for view in outputs]
    results = []
    for result, view in zip(generic(build, inputs, starts, op.body).results, outputs):
        kept = tuple(at for at, axis in enumerate(view.dims) if not isinstance(axis, Window))
        whole = View(view.value, tuple(range(len(view.dims))))
        results.append(generic_of(build, [View(result, kept)], whole, lambda x, _: x))
    return results


PATTERNS: dict[str, Pattern] = {
    "linalg.softmax": softmax,
    "iree_linalg_ext.attention": attention,
    "linalg.quantized_matmul": quantized_matmul,
    "linalg.quantized_batch_matmul": quantized_matmul,
    "linalg.generic": drop_unit_axes,
    "tensor.pad": slices.pad,
    "tensor.extract_slice": slices.extract_slice,
    "tensor.insert_slice": slices.insert_slice,
    "tensor.concat": slices.concat,
    # No pass has a use for what these promise.
    "util.assume.int": lambda op, build: op.operands,
    "flow.tensor.tie_shape": lambda op, build: op.operands[0],
}
