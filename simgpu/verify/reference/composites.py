"""Softmax, attention, scan and FFT, from their definitions."""

from math import prod
from operator import itemgetter

import numpy as np

from simgpu.ir.core import Op
from simgpu.verify.reference import floats, integers
from simgpu.verify.reference.evaluator import Evaluator, meaning
from simgpu.verify.reference.floats import F32
from simgpu.verify.reference.intervals import Interval, dtype_of, format_of, jointly, zeros
from simgpu.verify.reference.loops import gather, in_blocks, loop_sizes, loops_in, spread
from simgpu.verify.reference.shapes import same_shape
from simgpu.verify.reference.sums import Factor, in_any_order, is_sum, sum_of_products

_ZERO = Interval.point(0.0)
_TWIDDLE_ERROR = 2.0**-19  # an f32 angle of up to pi is rounded a few times, and its sine is good to 4 ULPs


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
def scan(evaluator: Evaluator, op: Op, x: Interval, output: Interval, start: Interval) -> list[Interval]:
    """An inclusive scan begins with the first element, and an exclusive one with the accumulator."""
    axis, type = op.attributes["dimension"], op.results[0].type
    terms = x.wide().map(lambda end: np.moveaxis(end, axis, 0))
    same_shape(output.shape, x.shape)
    same_shape(start.shape, terms.shape[1:])
    if evaluator.sizes_only or not x.low.size:
        return [zeros(type, x.shape), start]
    if not op.attributes["inclusive"]:
        terms = jointly(lambda first, rest: np.concatenate([first[None], rest[:-1]]), start.wide(), terms)
    if not is_sum(op.body):
        totals = _running(evaluator, op, terms)
    elif x.is_integer:
        totals = integers.wrapped(terms.map(lambda end: np.cumsum(end, 0)), type)
    else:
        sums, reach = terms.map(lambda end: np.cumsum(end, 0)), np.cumsum(floats.magnitude(terms).high, 0)
        totals = in_any_order(evaluator, sums, [terms], reach, len(reach), dtype_of(type))
    last = totals.map(itemgetter(-1))
    if x.shape[axis] == 1:  # a loop then leaves the accumulator as it was
        last = Interval.around(*last.wide().ends, *start.wide().ends)
    return [totals.map(lambda end: np.moveaxis(end, 0, axis)), last]


def _running(evaluator: Evaluator, op: Op, terms: Interval) -> Interval:
    """Along the first axis. Products may also be taken in a tree, whose parts may leave the format's range."""
    length = terms.shape[0]
    evaluator.seen.terms = max(evaluator.seen.terms, length)
    steps = [terms.map(itemgetter(0))]
    for at in range(1, length):
        steps += evaluator.call(op.body, [steps[-1], terms.map(itemgetter(at))])
    totals = jointly(lambda *ends: np.stack(np.broadcast_arrays(*ends)), *steps)
    if [inner.name for inner in op.body.ops[:-1]] != ["arith.mulf"]:
        return totals
    format = format_of(dtype_of(op.results[0].type))
    exponents = np.cumsum(np.nan_to_num(np.log2(floats.magnitude(terms).high), posinf=0, neginf=0), 0)
    span = np.maximum.accumulate(np.maximum(exponents, 0)) - np.minimum.accumulate(np.minimum(exponents, 0))
    return totals.blurred(np.expm1(length * format.unit)).unless(span > -np.log2(format.normal))


@meaning("iree_linalg_ext.fft")
def fft(evaluator: Evaluator, op: Op, stage: Interval, *operands: Interval) -> list[Interval]:
    """One stage of butterflies: each run of 2^stage elements (u, v) becomes (u + w v, u - w v)."""
    *tables, real, imaginary = operands
    half, dtype = 2 ** (int(stage) - 1), dtype_of(op.results[0].type)
    same_shape(imaginary.shape, real.shape)
    if not 1 <= half <= real.shape[-1] // 2:
        raise op.error(f"{real.shape[-1]} elements have no stage {int(stage)}")
    if not tables:
        angles = -np.pi * np.arange(half) / half
        tables = [Interval.point(function(angles)).blurred(0, _TWIDDLE_ERROR) for function in (np.cos, np.sin)]
    evaluator.seen.approximates = True
    evaluator.seen.terms = max(evaluator.seen.terms, 2 * half)
    c, s = tables
    (a, b), (x, y) = (
        [each.map(lambda end: end.reshape(-1, 2, half)[:, side]) for each in (real, imaginary)]  # noqa: B023
        for side in (0, 1)
    )
    results = []
    for u, products in (a, [(c, x), (floats.negative(s), y)]), (b, [(c, y), (s, x)]):
        first, second = (floats.multiply(*pair).maybe_rounded(dtype) for pair in products)
        turned = floats.add(first, second, dtype)
        halves = floats.add(u, turned, dtype), floats.add(u, floats.negative(turned), dtype)
        results.append(evaluator.unsigned_zeros(jointly(lambda *ends: np.stack(ends, 1).reshape(real.shape), *halves)))
    return results
