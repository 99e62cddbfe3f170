"""Where the backend is free to fuse or drop float operations, so that its bits may differ from those as written.

Triton allows fusion only after it has printed its IR, so a product counts as fusable whatever its flags.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from math import frexp
from typing import NamedTuple

import numpy as np

from simgpu.fidelity import Level
from simgpu.frontends.mlir.flags import fast_math
from simgpu.frontends.mlir.translator import Translator
from simgpu.hardware.mode import flushing
from simgpu.ir.core import Op
from simgpu.numerics.convert import convert, largest, widen
from simgpu.numerics.formats import FORMATS
from simgpu.program import steps
from simgpu.program.opcodes import Opcode
from simgpu.program.poison import Flag
from simgpu.program.ssa import Value
from simgpu.program.types import F16, F32, F64, element_of, width_of

_SUMS = (Opcode.FADD, Opcode.FSUB)
_MOST_COPIES = 32  # that are followed back from one operand


class _Digits(NamedTuple):
    """Bounds on a value's finite contents."""

    bits: int  # significant ones
    lowest: int  # they are multiples of 2^lowest
    highest: int  # and are below 2^highest


@dataclass
class _Products:
    seen: set[tuple[Value, bool]] = field(default_factory=set)  # by the search for those that may be fused
    digits: dict[Value, _Digits] = field(default_factory=dict)


def note_rewrites(op: Op, build: Translator, opcode: Opcode, *operands: Value) -> None:
    """For an add, subtract, multiply, divide or fma."""
    first, second, *addend = operands
    if opcode in _SUMS or (addend and (_is(first, 1) or _is(second, 1))):
        note_fusions(build, *operands)
    if opcode is Opcode.FDIV and _becomes_rsq(op, first, second):
        build.inexact(Level.APPROXIMATE)
    elif (
        fast_math(op, "reassoc", "nsz")
        or ((opcode is not Opcode.FMA or fast_math(op, "contract")) and _becomes_dot(opcode, operands))
        or (opcode is Opcode.FMUL and any(_distributes(op, factor) for factor in operands))
        or (any(flushing(build, first.element)) and _is_dropped(opcode, first, second))
    ):
        build.inexact(Level.ORDER_DEPENDENT)


def note_conversion(op: Op, build: Translator, value: Value) -> None:
    """For a conversion between floats."""
    narrows, element = width_of(op.result.type) < width_of(value.type), element_of(op.result.type)
    if narrows:
        note_fusions(build, value, to_half=element == F16)
    if narrows and value.element == F64 and element != F32 and fast_math(op, "afn"):  # it may go through f32
        build.inexact(Level.APPROXIMATE)
    elif fast_math(op, "contract") and any(_resizes(source) < 0 for source in _sources(value)):
        build.inexact(Level.ORDER_DEPENDENT)


def note_fusions(build: Translator, *operands: Value, to_half: bool = False) -> None:
    """A multiply may be fused into the add or narrowing that it feeds, and an fma into a narrowing `to_half`."""
    seen, pending = build.state(_Products).seen, list(operands)
    while pending:
        value = pending.pop()
        step, opcode = value.step, _opcode(value)
        if step is None or value.literal or (value, to_half) in seen:
            continue
        seen.add((value, to_half))
        if (opcode is Opcode.FMUL and not _is_exact_product(build, value, *step.operands)) or (
            opcode is Opcode.FMA and to_half
        ):
            build.inexact(Level.ORDER_DEPENDENT, step.location)
        pending += step.operands if _resizes(value) > 0 else _copied(value)


def is_widened_half(value: Value) -> bool:
    return bool(_halves([value]))


def _becomes_rsq(op: Op, dividend: Value, divisor: Value) -> bool:
    """In f32 the backend wants leave to approximate, too."""
    return (
        dividend.element != F32
        and _is(dividend, 1)
        and fast_math(op, "contract")
        and any(_opcode(source) is Opcode.FSQRT for source in _sources(divisor))
    )


def _distributes(op: Op, factor: Value) -> bool:
    """`(a + 1) * b` becomes `fma(a, b, b)` if there are no infinities."""
    step = factor.step
    return (
        isinstance(step, steps.Elementwise)
        and step.opcode in _SUMS
        and any(_is(term, 1) for term in step.operands)
        and (Flag.NINF in step.flags or fast_math(op, "ninf"))
    )


def _is_dropped(opcode: Opcode, first: Value, second: Value) -> bool:
    """An operation that changes at most a sign may be left out, and then flushes nothing."""
    neutral = 0 if opcode in _SUMS else 1
    return opcode is not Opcode.FMA and (_is(second, neutral) or (opcode is not Opcode.FDIV and _is(first, neutral)))


def _becomes_dot(opcode: Opcode, operands: tuple[Value, ...]) -> bool:
    """Two products of f16 that are added one after the other may become a dot instruction, which rounds its own way."""
    if operands[0].element != F32 or opcode not in (*_SUMS, Opcode.FMA):
        return False
    if opcode is Opcode.FMA:
        pairs = [(_halves(operands[:2]), operands[2])]
    else:
        pairs = [(_product(a), b) for a, b in (operands, operands[::-1])]
    sums = [(halves, _last_product(total)) for halves, total in pairs if halves]
    # It takes neighbours in a register. Scalars may yet be packed together, but whole vectors stay apart.
    return any(other and (not operands[0].shape or not one.isdisjoint(other)) for one, other in sums)


def _halves(factors: Sequence[Value]) -> set[Value]:
    """The f16 values that the factors are widened from, if both are."""
    found: set[Value] = set()
    for factor in factors:
        narrow = [_operands(source)[0] for source in _sources(factor) if _resizes(source)]
        if not any(each.element == F16 for each in narrow):
            return set()
        found.update(*map(_sources, narrow))
    return found


def _product(value: Value, opcodes: tuple[Opcode, ...] = (Opcode.FMUL,)) -> set[Value]:
    return {half for each in _sources(value) if _opcode(each) in opcodes for half in _halves(_operands(each)[:2])}


def _last_product(value: Value) -> set[Value]:
    """The f16 factors of the product that a running sum has just taken in."""
    if _opcode(value) in _SUMS:
        return {half for term in _operands(value) for half in _product(term)}
    return _product(value, (Opcode.FMUL, Opcode.FMA))


def _is_exact_product(build: Translator, product: Value, left: Value, right: Value) -> bool:
    """Whether it is never rounded, and neither overflows nor underflows."""
    fewer, more = sorted(_digits(build, factor) for factor in (left, right))
    room, carry = _of_format(product), int(fewer.bits > 1)  # a power of two carries into no new digit
    lowest = FORMATS[product.dtype].least_exponent if any(flushing(build, product.element)) else room.lowest
    return not fewer.bits or (
        fewer.bits + more.bits - 1 + carry <= room.bits
        and fewer.highest + more.highest - 1 + carry <= room.highest
        and fewer.lowest + more.lowest >= lowest
    )


def _digits(build: Translator, value: Value) -> _Digits:
    found = build.state(_Products).digits
    pending = [value]
    while pending:  # chains of inserts are too long to recurse down
        top = pending[-1]
        sources = _carried(top)
        if missing := [source for source in sources if source not in found]:
            pending += missing
        elif sources:
            counts, lows, highs = zip(*(found[source] for source in sources))
            found[pending.pop()] = _Digits(max(counts), min(lows), max(highs))
        else:
            found[pending.pop()] = _own_digits(top)
    return found[value]


def _carried(value: Value) -> tuple[Value, ...]:
    """The values whose magnitudes this one's are, if it only moves or widens them."""
    step = value.step
    if step is None or value.constant is not None:
        return ()
    if isinstance(step, steps.Move):
        return step.operands[: step.moved]
    return step.operands if _resizes(value) > 0 or _opcode(value) in (Opcode.FNEG, Opcode.FABS) else ()


def _own_digits(value: Value) -> _Digits:
    full = _of_format(value)
    if value.constant is not None:
        numbers = np.unique(convert(value.constant, np.float64))
        significands, exponents = np.frexp(numbers[np.isfinite(numbers) & (numbers != 0)])
        count = next(bits for bits in range(full.bits + 1) if not (np.ldexp(significands, bits) % 1).any())
        return _Digits(count, int(exponents.min()) - count, int(exponents.max())) if count else _Digits(0, 0, 0)
    if isinstance(value.step, steps.Indeterminate):
        return _Digits(0, 0, 0)
    if _opcode(value) in (Opcode.SITOF, Opcode.UITOF):
        (integer,) = _operands(value)
        width = width_of((_operands(integer)[0] if _opcode(integer) is Opcode.ZEXT else integer).type)
        return _Digits(min(full.bits, width), 0, width + (width > full.bits))
    return full


def _of_format(value: Value) -> _Digits:
    format = FORMATS[value.dtype]
    return _Digits(
        format.fraction_bits + 1, format.least_exponent - format.fraction_bits, frexp(largest(value.dtype))[1]
    )


def _sources(value: Value) -> Iterator[Value]:
    """What a value's elements are copied from, as far back as the backend would look."""
    pending = [value]
    for _ in range(_MOST_COPIES):
        if not pending:
            return
        top = pending.pop()
        pending += (copied := _copied(top))
        if not copied:
            yield top


def _copied(value: Value) -> tuple[Value, ...]:
    """The operands that it only rearranges or negates, at no cost in instructions."""
    step = value.step
    if isinstance(step, steps.Move) and not step.across_lanes and step.opcode is not Opcode.SELECT:
        return step.operands[: step.moved]
    return _operands(value) if _opcode(value) is Opcode.FNEG else ()


def _resizes(value: Value) -> int:
    """How many bits a conversion between floats has added."""
    return width_of(value.type) - width_of(_operands(value)[0].type) if _opcode(value) is Opcode.FCONVERT else 0


def _is(value: Value, magnitude: int) -> bool:
    """Whether the text has that number, or its negative, in any element."""
    return value.literal and value.constant is not None and bool((np.abs(widen(value.constant)) == magnitude).any())


def _opcode(value: Value) -> Opcode | None:
    return value.step.opcode if isinstance(value.step, steps.Pure) else None


def _operands(value: Value) -> tuple[Value, ...]:
    return value.step.operands if value.step else ()
