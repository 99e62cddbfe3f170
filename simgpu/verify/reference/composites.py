"""Softmax, attention and scan, from their definitions."""

from math import prod

import numpy as np

from simgpu.ir.core import Op
from simgpu.verify.reference import floats, integers
from simgpu.verify.reference.evaluator import Evaluator, meaning
from simgpu.verify.reference.floats import F32
from simgpu.verify.reference.intervals import Interval, dtype_of, format_of, jointly, zeros
from simgpu.verify.reference.loops import gather, in_blocks, loop_sizes, loops_in, spread
from simgpu.verify.reference.shapes import same_shape
from simgpu.verify.reference.sums import Factor, sum_of_products

_ZERO = Interval.point(0.0)


@meaning("linalg.softmax")
def softmax(evaluator: Evaluator, op: Op, x: Interval, output: Interval) -> Interval:
    evaluator.seen.approximates = True
    same_shape(output.shape, x.shape)
    axis, dtype, x = op.attributes["dimension"], dtype_of(op.result.type), x.wide()
    top = x.map(lambda end: end.max(axis, keepdims=True))
    weights = floats.approximate("math.exp", floats.add(x, floats.negative(top), dtype), dtype)
    total = sum_of_products(evaluator, [Factor(weights)], _ZERO, {axis: x.shape[axis]}, dtype)
    result = floats.divide(weights, _at_least_one(total), dtype).unless(total.unbounded)
    for end in x.ends if evaluator.tolerance.fast_math else ():
        result = result.unless(~np.isfinite(end).all(axis, keepdims=True))
    return result


def _at_least_one(total: Interval) -> Interval:
    """The largest weight is exp(0), and adding others never lowers it, however many roundings a narrow sum makes."""
    return total.map(lambda end: np.maximum(end, 1))


@meaning("iree_linalg_ext.attention")
def attention(evaluator: Evaluator, op: Op, *operands: Interval) -> Interval:
    """softmax(Q K^T scale + mask) V.

    As in flash attention, the scale and Q may be rounded in their own types when log2(e) is folded into them, the
    weights are narrowed to V's type, and the sums may be rescaled at every key.
    """
    evaluator.seen.approximates = True
    if len(op.results) != 1 or op.attributes.get("is_causal"):
        raise op.error("the NumPy reference takes it with one result, and with a mask only as an operand")
    maps = [map.results for map in op.attributes["indexing_maps"]]
    sizes = loop_sizes(operands, maps)
    if evaluator.sizes_only:
        return zeros(op.result.type, operands[-1].shape)
    q_loops, k_loops, v_loops, *_, parallel = ({loop for expr in each for loop in loops_in(expr)} for each in maps)
    head = {loop: sizes[loop] for loop in q_loops - parallel}
    keys = {loop: sizes[loop] for loop in v_loops - parallel}
    q_format, _, v_format, scale_format = (format_of(dtype_of(operand.type)) for operand in op.operands[:4])
    working = dtype_of(op.body.arguments[0].type)

    def block(box: list[range]) -> list[Interval]:
        q, k, v, scale, *mask, _ = (spread(operand, indexing, box) for operand, indexing in zip(operands, maps))
        scores = sum_of_products(evaluator, [Factor(q), Factor(k)], _ZERO, head, working)
        if q.low.itemsize > 1:  # fp8 queries are not scaled beforehand
            reach = [Factor(floats.magnitude(side)) for side in (q, k)]
            size = sum_of_products(evaluator, reach, _ZERO, head, floats.F64).high
            underflow = q_format.spacing * sum_of_products(evaluator, reach[1:], _ZERO, head, floats.F64).high
            scores = scores.blurred(0, size * q_format.unit + underflow / floats.magnitude(scale).low)
        scores = floats.multiply(scores, scale).blurred(2 * scale_format.unit + 2 * format_of(working).unit)
        # Folding log2(e) into Q or into the scores may overflow where the definition does not.
        gain = 2 * np.maximum(floats.magnitude(scale).high, 0.5)
        overflows = ~(floats.magnitude(scores).high < format_of(working).largest / 2).all(tuple(keys), keepdims=True)
        if q.low.itemsize > 1:
            overflows = overflows | ~(floats.magnitude(q).high * gain <= q_format.largest).all(
                tuple(head), keepdims=True
            )
        (scores,) = evaluator.call(op.body, [scores])
        for bias in mask:
            bias = Interval.point(np.where(bias.low & 1, 0, -np.inf)) if bias.is_integer else bias
            scores = floats.add(scores, bias.blurred(2 * format_of(working).unit), working)
        top = scores.high.max(tuple(keys), keepdims=True)  # any shift cancels, so its own doubt does not count
        shifted = floats.add(scores, Interval.point(-top), floats.F64).blurred(2 * format_of(working).unit)
        rescaling = 2 * prod(keys.values()) * format_of(F32).unit
        weights = floats.approximate("math.exp", shifted, working).blurred(rescaling)
        narrowed = weights.blurred(v_format.unit, v_format.spacing).map(lambda end: np.maximum(end, 0))
        numerator = sum_of_products(evaluator, [Factor(narrowed), Factor(v)], _ZERO, keys, working)
        loss = evaluator.tolerance.cores(v.low.dtype, v.low.dtype)
        flushed = v_format.normal * loss.flushes
        reach = [Factor(narrowed.map(lambda end: end * loss.loss + flushed)), Factor(floats.magnitude(v))]
        numerator = numerator.blurred(0, sum_of_products(evaluator, reach, _ZERO, keys, floats.F64).high)
        total = sum_of_products(evaluator, [Factor(weights)], _ZERO, keys, working)
        return [
            floats.divide(numerator, total, working).unless(overflows | ~(np.abs(top) < format_of(working).largest / 2))
        ]

    arrays = [q_loops, k_loops, v_loops, parallel, (q_loops | k_loops) - set(head)]
    (result,) = in_blocks(block, [range(size) for size in sizes], parallel, arrays)
    return gather(result.rounded(dtype_of(op.result.type)), maps[-1], sizes)


@meaning("iree_linalg_ext.scan")
def scan(evaluator: Evaluator, op: Op, x: Interval, _: Interval, start: Interval) -> list[Interval]:
    """Inclusive sums."""
    axis, type = op.attributes["dimension"], op.results[0].type
    if not op.attributes["inclusive"] or [inner.name[:-1] for inner in op.body.ops[:-1]] != ["arith.add"]:
        raise op.error("the NumPy reference takes inclusive sums only")
    sums = jointly(lambda end: np.cumsum(end, axis), x.wide())
    if x.is_integer:
        sums = integers.wrapped(sums, type)
    else:
        format, reach = format_of(dtype_of(type)), np.cumsum(floats.magnitude(x).high, axis)
        exact = x.is_point and np.array_equal(x.low, np.rint(x.wide().low)) and reach.max() <= 2**format.precision
        sums = sums.blurred(0, 0 if exact else np.expm1(x.shape[axis] * format.unit) * reach)
        sums = evaluator.unsigned_zeros(sums).unless(reach > format.largest / 2)
        evaluator.seen.terms = max(evaluator.seen.terms, x.shape[axis])
    return [sums, sums.map(lambda end: end.take(-1, axis))]
