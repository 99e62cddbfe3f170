"""What all float operations share: the denormal and overflow modes, fast-math flags, and the fusions left open."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from simgpu.engine import steps
from simgpu.engine.decoder import Code
from simgpu.engine.steps import Compute, Undefined
from simgpu.engine.values import Register
from simgpu.fidelity import Level
from simgpu.ir.attributes import Opaque
from simgpu.ir.core import Op
from simgpu.ir.types import BF16, F16, F32, F64, FloatType, Type, element_of, width_of
from simgpu.numerics.arithmetic import flush
from simgpu.numerics.convert import convert, widen
from simgpu.numerics.dtypes import Array
from simgpu.numerics.formats import FORMATS
from simgpu.ops.registry import operation

_OVERFLOW_MODE = 1 | 23 << 6  # how `s_setreg` names FP16_OVFL: register 1, MODE, and one bit of it from bit 23


class Flushing(NamedTuple):
    """Whether subnormal results and operands become zeros of the same sign."""

    results: bool = False
    operands: bool = False


def float_step(op: Op, code: Code, function: Compute, *operands: Register, type: Type | None = None) -> Register:
    """An elementwise step on floats of one type, under the function's denormal mode and the operation's flags."""
    type = type or operands[0].type
    if not isinstance(operands[0].element, FloatType) or any(x.element != operands[0].element for x in operands):
        raise op.error(f"it needs floats of one type, not {' and '.join(str(x.type) for x in operands)}")
    if element_of(type) == F16 and saturates(code):
        function = _saturating(function, has_pole=op.name != "math.fma")
    compute = flushed(
        function, Flushing(flushing(code, element_of(type)).results, flushing(code, operands[0].element).operands)
    )
    return code.elementwise(compute, *operands, type=type, undefined=broken_fast_math(op, compute))


def flushed(function: Compute, mode: Flushing) -> Compute:
    reading = (lambda *operands: function(*map(flush, operands))) if mode.operands else function
    return (lambda *operands: flush(reading(*operands))) if mode.results else reading


def flushing(code: Code, element: Type) -> Flushing:
    """The hardware has one mode for f32, in which bf16 is computed too, and one for f16 and f64."""
    if Flushing not in code.memo:
        code.memo[Flushing] = _denormal_modes(code.entry)
    default, single = code.memo[Flushing]
    return single if element in (F32, BF16) else default if element in (F16, F64) else Flushing()


@operation("rocdl.s.setreg")
def set_mode(op: Op, code: Code, field: Register, value: Register) -> None:
    """Triton sets FP16_OVFL as a kernel starts. Conversions, f16 arithmetic and the matrix cores obey it."""
    if field.integer != _OVERFLOW_MODE or value.integer is None or code.op not in code.entry.body.ops:
        raise op.error("only setting FP16_OVFL to a constant, in the kernel's first block, is modelled")
    code.memo[saturates] = bool(value.integer & 1)
    code.inexact(Level.ASSUMED if saturates(code) else Level.EXACT)


def saturates(code: Code) -> bool:
    """Whether finite values that overflow f16 or an 8-bit format stop at its largest value."""
    return bool(code.memo.get(saturates))


def _saturating(function: Compute, has_pole: bool) -> Compute:
    """A true infinity stays one: it comes from an infinite operand or, at a pole, from a last operand of zero."""

    def compute(*operands: Array) -> Array:
        result = function(*operands)
        overflowed = np.isinf(result) & ~(has_pole & (widen(operands[-1]) == 0))
        for operand in operands:
            overflowed = overflowed & np.isfinite(widen(operand))
        return np.where(overflowed, np.copysign(np.finfo(np.float16).max, result), result)

    return compute


def fast_math(op: Op, *flags: str) -> bool:
    """Whether any of these flags is set."""
    return not {"fast", *flags}.isdisjoint(op.flags("fastmath"))


def broken_fast_math(op: Op, compute: Compute) -> list[Undefined]:
    def anywhere(test: Compute) -> Compute:
        def where(*operands: Array) -> Array:
            found: np.bool_ | Array = np.False_
            for values in (*operands, compute(*operands)):
                found = found | (values.dtype in FORMATS and test(widen(values)))
            return np.asarray(found)

        return where

    return [
        Undefined(anywhere(test), f"an operand or the result is {what}, despite `{flag}`")
        for flag, test, what in (("nnan", np.isnan, "a NaN"), ("ninf", np.isinf, "infinite"))
        if fast_math(op, flag)
    ]


def note_fusions(code: Code, *operands: Register) -> None:
    """The backend may fuse a multiply into the add or narrowing that it feeds. That shows if the product is inexact."""
    seen, pending = code.memo.setdefault(note_fusions, set()), list(operands)
    while pending:
        register = pending.pop()
        step = register.step
        if register in seen or step is None:
            continue
        seen.add(register)
        if step.name == "arith.mulf" and not register.literal:
            fewer, more = sorted(_precision(code, factor) for factor in step.operands)
            if fewer > 1 and fewer + more > FORMATS[register.dtype].fraction_bits + 1:
                code.inexact(Level.ORDER_DEPENDENT, step.op)
        elif step.name == "arith.negf":
            pending += step.operands
        elif isinstance(step, steps.Move) and not step.across_lanes and step.name != "arith.select":
            pending += step.operands[: step.moved]


def _precision(code: Code, register: Register) -> int:
    """At most how many significant bits its values have."""
    known: dict[Register, int] = code.memo.setdefault(_precision, {})
    pending = [register]
    while pending:  # chains of inserts are too long to recurse down
        top = pending[-1]
        sources = _carried(top)
        if missing := [source for source in sources if source not in known]:
            pending += missing
        else:
            known[pending.pop()] = max(known[source] for source in sources) if sources else _own_precision(top)
    return known[register]


def _carried(register: Register) -> tuple[Register, ...]:
    """The registers whose significands this one's are, if it only moves or widens them."""
    step = register.step
    if step is None or register.known is not None:
        return ()
    if isinstance(step, steps.Move):
        return step.operands[: step.moved]
    return step.operands if step.name in ("arith.extf", "arith.negf", "math.absf") else ()


def _own_precision(register: Register) -> int:
    step, full = register.step, FORMATS[register.dtype].fraction_bits + 1
    if register.known is not None:
        values = np.unique(convert(register.known, np.float64))
        significands = np.frexp(values[np.isfinite(values)])[0]
        return next(bits for bits in range(full + 1) if not (np.ldexp(significands, bits) % 1).any())
    if isinstance(step, steps.Indeterminate):
        return 0
    if step is not None and step.name in ("arith.sitofp", "arith.uitofp"):
        integer = step.operands[0]
        if integer.step is not None and integer.step.name == "arith.extui":
            integer = integer.step.operands[0]
        return min(full, width_of(integer.type))
    return full


def _denormal_modes(function: Op) -> tuple[Flushing, Flushing]:
    """The default mode and that of f32. Each compiler and version has its own spelling of them."""
    modes: dict[str, Flushing] = {}
    for setting in _settings(function.attributes):
        text = re.sub(r'[-_"\s]', "", setting).lower()
        for single, output, input in re.findall(
            r"denormalfpmath(f32)?(?:=#\w+\.\w+<|=)(\w+)(?:,(\w+)(?![\w.=]))?", text
        ):
            modes["float" if single else "default"] = _mode(output, input)
        if text.startswith("denormalfpenv"):
            for kind, output, input in re.findall(r"(default|float)outputmode=(\w+),\w+inputmode=(\w+)", text):
                modes[kind] = _mode(output, input)
            for single, output, input in re.findall(r"[(,](float:)?(\w+)(?:\|(\w+))?(?=[,)])", text):
                modes["float" if single else "default"] = _mode(output, input)
    default = modes.get("default", Flushing())
    return default, modes.get("float", default)


def _mode(output: str, input: str) -> Flushing:
    """The backend acts on `preserve-sign` alone."""
    return Flushing(output == "preservesign", (input or output) == "preservesign")


def _settings(attributes: dict[str, object]) -> Iterator[str]:
    """Each attribute as `name=value`, those of LLVM's `passthrough` list included."""
    for name, value in attributes.items():
        if name == "passthrough" and isinstance(value, tuple):
            yield from ("=".join(entry) if isinstance(entry, tuple) else entry for entry in value)
        elif isinstance(value, str | Opaque):
            yield f"{name}={value}"
