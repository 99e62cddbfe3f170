"""Attention, in the steps and the types into which IREE decomposes it."""

from collections.abc import Callable
from functools import partial
from math import e, inf, log2

from simgpu.frontends.mlir.structured.composing import Body, Operand, accumulating, generic, new_operand
from simgpu.frontends.mlir.structured.nests import loop_sizes
from simgpu.frontends.mlir.tensors import storage
from simgpu.frontends.mlir.translator import Translator
from simgpu.frontends.mlir.views import View
from simgpu.ir import core as ir
from simgpu.ir.core import Op
from simgpu.numerics.convert import largest
from simgpu.ops.registry import operation
from simgpu.program.ssa import Value
from simgpu.program.types import F32, I1, FloatType, dtype_of, width_of


def _multiply_add(do: Body, a: ir.Value, b: ir.Value, total: ir.Value) -> ir.Value:
    return do("arith.addf", do("arith.mulf", do.convert(a, total.type), do.convert(b, total.type)), total)


@operation("iree_linalg_ext.attention", "iree_linalg_ext.online_attention")
def attention(op: Op, build: Translator, *data: View | Value) -> None:
    """The online form adds some keys to a running output, maximum and sum. The other starts and finishes those."""
    maps, online = [map.results for map in op.attributes["indexing_maps"]], "online" in op.name
    sizes = loop_sizes(op, data, maps)
    operands = [Operand(datum, [each.position for each in map]) for datum, map in zip(data, maps)]
    (query, key, value, scale, *mask), outputs = operands[: -3 if online else -1], operands[-3 if online else -1 :]
    step, temporary = partial(generic, build, sizes), partial(new_operand, build, sizes)
    scored = [loop for loop in dict.fromkeys((*query.loops, *key.loops)) if loop in (*value.loops, *outputs[0].loops)]
    if online:
        total, most, weight = outputs
    else:
        rows = [loop for loop in scored if loop in outputs[0].loops]
        total, weight = temporary(outputs[0].loops, F32, 0.0), temporary(rows, F32, 0.0)
        most = temporary(rows, F32, -float(largest(dtype_of(F32))))
    base_two = (op.attributes.get("decomposition_config") or {}).get("use_exp2", True)
    scores = temporary(scored, total.datum.element, 0.0)
    _score(op, step, temporary, query, key, scale, mask, scores, log2(e) if base_two else 1.0)

    def relative(do: Body, most: ir.Value, score: ir.Value) -> ir.Value:
        return do("math.exp2" if base_two else "math.exp", do("arith.subf", score, do.convert(most, score.type)))

    decay = Operand(storage.duplicate(build, most.datum), most.loops)  # type: ignore[arg-type]
    step(scores, most, body=accumulating("arith.maximumf"))
    step(most, decay, body=relative)
    step(most, scores, body=relative)
    for running in (weight, total):
        step(decay, running, body=accumulating("arith.mulf"))
    step(scores, weight, body=accumulating("arith.addf"))
    narrow = temporary(scored, value.datum.element)
    step(scores, narrow, body=_narrowed)
    step(narrow, value, total, body=_multiply_add)
    if not online:
        step(weight, total, outputs[0], body=_normalised)


def _score(
    op: Op,
    step: Callable[..., None],
    temporary: Callable[..., Operand],
    query: Operand,
    key: Operand,
    scale: Operand,
    mask: list[Operand],
    scores: Operand,
    factor: float,
) -> None:
    """`factor` turns powers of e into those of the base in use. An 8-bit query has no range to spare for the scale."""
    element = query.datum.element

    def scaled(do: Body, scale: ir.Value, value: ir.Value) -> ir.Value:
        return do("arith.mulf", value, do.convert(do("arith.mulf", scale, do.constant(factor, scale.type)), value.type))

    if width_of(element) > 8:
        original, query = query, temporary(query.loops, element)
        step(scale, original, query, body=lambda do, scale, value, _: scaled(do, scale, value))
    step(query, key, scores, body=_multiply_add)
    if op.regions and op.regions[0].blocks and op.body.ops[:-1]:
        step(scores, body=lambda do, score: do.inline(op.body, score))
    if width_of(element) <= 8:
        offset = 1 / float(largest(dtype_of(element)))
        step(scale, scores, body=lambda do, s, x: do("arith.addf", scaled(do, s, x), do.constant(offset, x.type)))

    def masked(do: Body, mask: ir.Value, score: ir.Value) -> ir.Value:
        if isinstance(mask.type, FloatType):
            bias = do("arith.mulf", do.convert(mask, score.type), do.constant(factor, score.type))
        else:
            kept = mask if mask.type == I1 else do("arith.trunci", mask, type=I1)
            bias = do("arith.select", kept, do.constant(0.0, score.type), do.constant(-inf, score.type))
        return do("arith.addf", score, bias)

    if mask:
        step(*mask, scores, body=masked)


def _narrowed(do: Body, weight: ir.Value, narrow: ir.Value) -> ir.Value:
    return do.convert(weight, narrow.type)


def _normalised(do: Body, weight: ir.Value, total: ir.Value, result: ir.Value) -> ir.Value:
    return do.convert(do("arith.mulf", do("arith.divf", do.constant(1.0, weight.type), weight), total), result.type)
