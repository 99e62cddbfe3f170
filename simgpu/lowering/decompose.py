"""decompose: writes softmax, attention, quantized matmuls, padding and slices as generics, still on tensors."""

import math
from collections.abc import Callable, Sequence
from functools import reduce

from simgpu.ir.core import Block, Op, Value
from simgpu.ir.types import TensorType
from simgpu.lowering.builder import Builder, Index
from simgpu.lowering.formulas import Term
from simgpu.lowering.indexing import Dims, compose
from simgpu.lowering.rewriter import Pattern, remove_dead_code, rewrite
from simgpu.lowering.structured import Structured, View, dims_of, generic, static_shape
from simgpu.program.types import F32, I1, INDEX, FloatType, Type, element_of, width_of

Formula = Callable[..., Term]


def decompose(module: Op) -> None:
    rewrite(module, PATTERNS)
    remove_dead_code(module)


class _Loops:
    """Makes generics that number their loops alike. Each runs along those of the loops that its operands have."""

    def __init__(self, build: Builder, operands: Sequence[View]) -> None:
        self.build = build
        self.sizes = {dim: build.dim(view.value, axis) for view in operands for axis, dim in enumerate(view.dims)}

    def empty(self, dims: Dims, element: Type) -> View:
        return View(_empty(self.build, [self.sizes[dim] for dim in dims], element), dims)

    def filled(self, dims: Dims, element: Type, number: float) -> View:
        return self.map([], self.empty(dims, element), lambda out: out.like(number))

    def map(self, inputs: Sequence[View], output: View, formula: Formula) -> View:
        """`formula` takes an element of each input, and then of the output."""
        views = [*inputs, output]
        loops = {dim: at for at, dim in enumerate(sorted({dim for view in views for dim in view.loops}))}
        *own, out = (View(view.value, compose(view.dims, loops)) for view in views)
        return View(_generic(self.build, own, out, formula), output.dims)


def _empty(build: Builder, shape: Sequence[Index], element: Type) -> Value:
    type = TensorType(tuple(size if isinstance(size, int) else None for size in shape), element)
    return build.value("tensor.empty", [size for size in shape if isinstance(size, Value)], type)


def _generic(build: Builder, inputs: Sequence[View], output: View, formula: Formula) -> Value:
    block = Block([Value(view.element) for view in (*inputs, output)])
    inner = build.into(block.ops)
    inner.op("linalg.yield", [formula(*(Term(inner, value) for value in block.arguments)).value])
    return generic(build, inputs, [output], block).result


def _inlined(block: Block, *arguments: Term) -> Term:
    """What a block yields. Its operations are moved, not copied."""
    given = {old: new.value for old, new in zip(block.arguments, arguments)}
    for op in block.ops:
        op.operands = [given.get(operand, operand) for operand in op.operands]
    arguments[0].build.ops += block.ops[:-1]
    return Term(arguments[0].build, block.ops[-1].operands[0])


def _working_type(op: Op, element: Type) -> Type:
    if not isinstance(element, FloatType) or not op.results:
        raise op.error("it is compiled only on tensors of floats")
    return element if width_of(element) > 32 else F32


def _maximum_and_sum(loops: _Loops, scores: View, rows: Dims, working: Type) -> tuple[View, View]:
    """Of each row: its largest score, and the sum of the exponentials of the scores less that."""
    top = loops.map([scores], loops.filled(rows, working, -math.inf), lambda x, top: top.maximum(x.to(working)))
    return top, loops.map([scores, top], loops.filled(rows, working, 0), lambda x, top, sum: sum + _weight(x, top))


def _weight(score: Term, top: Term) -> Term:
    return (score.to(top.element) - top).op("math.exp")


def softmax(op: Op, build: Builder) -> Value:
    dims = tuple(range(len(static_shape(op.operands[0]))))
    x, output = (View(value, dims) for value in op.operands)
    loops, rows = _Loops(build, [x]), tuple(dim for dim in dims if dim != op.attributes["dimension"])
    top, total = _maximum_and_sum(loops, x, rows, _working_type(op, x.element))
    return loops.map([x, top, total], output, lambda x, top, sum, out: (_weight(x, top) / sum).to(out.element)).value


def attention(op: Op, build: Builder) -> Value:
    """The weights are narrowed to the type of V before they are normalised, as in flash attention."""
    views = [View(value, dims_of(op, map)) for value, map in zip(op.operands, op.attributes["indexing_maps"])]
    q, k, v, scale, *masks, output = views
    if op.attributes.get("is_causal") or any(view.dims != tuple(view.loops) for view in views):
        raise op.error("it is compiled only with a loop along each axis, and with any mask as an operand")
    loops, working = _Loops(build, views), _working_type(op, op.body.arguments[0].type)
    dims = tuple(dim for dim in dict.fromkeys(q.loops + k.loops) if dim in v.loops + output.loops)

    def score(product: Term, scale: Term, *masks_and_output: Term) -> Term:
        result = _inlined(op.body, (product * scale.to(working)).to(op.body.arguments[0].type)).to(working)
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
    loops, type = _Loops(build, [a, b]), c.element
    if isinstance(type, FloatType) or not op.results:
        raise op.error("it is compiled only on tensors of integers")

    def start(view: View) -> View:
        return loops.filled(tuple(dim for dim in view.dims if dim in c.dims), type, 0)

    rows = loops.map([a], start(a), lambda a, sum: sum + a.to(type))
    columns = loops.map([b, q], start(b), lambda b, q, sum: sum + (b.to(type) - q.to(type)))
    products = loops.map([a, b], c, lambda a, b, sum: sum + a.to(type) * b.to(type))
    terms = [products, rows, columns, p, q]
    return loops.map(terms, c, lambda ab, a, b, p, q, _: ab - q.to(type) * a - p.to(type) * b).value


def _gather(op: Op, build: Builder, shape: Sequence[Index], formula: Callable[[Builder, list[Term]], Term]) -> Value:
    """The operation's result, from a formula of the indices of each element."""

    def element(out: Term) -> Term:
        indices = (out.build.value("linalg.index", [], INDEX, dim=dim) for dim in range(len(shape)))
        return formula(out.build, [Term(out.build, index) for index in indices])

    sizes = [static or build.index(size) for static, size in zip(static_shape(op.result), shape)]
    return _generic(
        build, [], View(_empty(build, sizes, element_of(op.result.type)), tuple(range(len(shape)))), element
    )


def _extract(build: Builder, tensor: Value, indices: Sequence[Index]) -> Term:
    return Term(build, build.value("tensor.extract", [tensor, *map(build.index, indices)], element_of(tensor.type)))


def pad(op: Op, build: Builder) -> Value:
    (source,), low, high = op.segments()
    lows, highs = op.mixed("static_low", low), op.mixed("static_high", high)
    sizes = [build.dim(source, axis) for axis in range(len(lows))]
    if not sizes:
        return source

    def element(inner: Builder, indices: list[Term]) -> Term:
        within = [index - Term(inner, inner.index(low)) for index, low in zip(indices, lows)]
        tests = [Term(inner, inner.compare("ult", index.value, size)) for index, size in zip(within, sizes)]
        inside = _extract(inner, source, [test.choose(index, 0).value for test, index in zip(tests, within)])
        return reduce(Term.__and__, tests).choose(inside, _inlined(op.body, *indices))

    return _gather(op, build, [build.total(each) for each in zip(lows, sizes, highs)], element)


def extract_slice(op: Op, build: Builder) -> Value:
    (source,), *dynamic = op.segments()
    offsets, sizes, strides = map(op.mixed, ("static_offsets", "static_sizes", "static_strides"), dynamic)
    wanted, kept = static_shape(op.result), list[int]()  # the axes that the result has: it may drop those of size 1
    for axis, size in enumerate(sizes):
        if wanted[len(kept) : len(kept) + 1] == (size if isinstance(size, int) else None,):
            kept.append(axis)

    def element(inner: Builder, indices: list[Term]) -> Term:
        steps = {axis: inner.multiply(index.value, strides[axis]) for axis, index in zip(kept, indices)}
        return _extract(inner, source, [inner.add(offset, steps.get(axis, 0)) for axis, offset in enumerate(offsets)])

    return _gather(op, build, [sizes[axis] for axis in kept], element)


PATTERNS: dict[str, Pattern] = {
    "linalg.softmax": softmax,
    "iree_linalg_ext.attention": attention,
    "linalg.quantized_matmul": quantized_matmul,
    "linalg.quantized_batch_matmul": quantized_matmul,
    "tensor.pad": pad,
    "tensor.extract_slice": extract_slice,
    # No pass has a use for what these promise.
    "util.assume.int": lambda op, build: op.operands,
    "flow.tensor.tie_shape": lambda op, build: op.operands[0],
}
