"""What all float operations share: the denormal and overflow modes, fast-math flags, and the fusions left open."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from simgpu.fidelity import Level
from simgpu.frontends.mlir.translator import Translator
from simgpu.hardware.mode import Mode, float_mode, saturates
from simgpu.ir.attributes import Opaque
from simgpu.ir.core import Op
from simgpu.numerics.convert import convert
from simgpu.numerics.formats import FORMATS
from simgpu.numerics.rounding import Rounding
from simgpu.ops.registry import operation
from simgpu.program import steps
from simgpu.program.arithmetic import float_format
from simgpu.program.builder import How
from simgpu.program.floats import Flushing
from simgpu.program.opcodes import Opcode
from simgpu.program.poison import Flag
from simgpu.program.ssa import Value
from simgpu.program.types import Type, width_of

_OVERFLOW_MODE = 1 | 23 << 6  # how `s_setreg` names FP16_OVFL: register 1, MODE, and one bit of it from bit 23


def float_step(
    op: Op,
    build: Translator,
    how: How,
    *operands: Value,
    type: Type | None = None,
    immediate: object = None,
    rounding: Rounding = Rounding.NEAREST_EVEN,
) -> Value:
    """An elementwise step on floats of one type, under the function's denormal mode and the operation's flags."""
    float_format(*(operand.type for operand in operands))
    mode = float_mode(build, operands[0].type, type or operands[0].type)._replace(rounding=rounding)
    return build.elementwise(how, *operands, type=type, immediate=immediate, mode=mode, flags=fast_math_flags(op))


@operation("rocdl.s.setreg")
def set_mode(op: Op, build: Translator, field: Value, value: Value) -> None:
    """Triton sets FP16_OVFL as a kernel starts. Conversions, f16 arithmetic and the matrix cores obey it."""
    if field.integer != _OVERFLOW_MODE or value.integer is None or build.op not in build.entry.body.ops:
        raise op.error("only setting FP16_OVFL to a constant, in the kernel's first block, is modelled")
    build.state(Mode).fp16_overflow = bool(value.integer & 1)
    build.inexact(Level.ASSUMED if saturates(build) else Level.EXACT)


def fast_math(op: Op, *flags: str) -> bool:
    """Whether any of these flags is set."""
    return not {"fast", *flags}.isdisjoint(op.flags("fastmath"))


def fast_math_flags(op: Op) -> Flag:
    if "fastmath" not in op.attributes:
        return Flag.NONE
    return (Flag.NNAN if fast_math(op, "nnan") else Flag.NONE) | (Flag.NINF if fast_math(op, "ninf") else Flag.NONE)


@dataclass
class _Products:
    seen: set[Value] = field(default_factory=set)  # by the search for those that may be fused
    precisions: dict[Value, int] = field(default_factory=dict)


def _opcode(value: Value) -> Opcode | None:
    return value.step.opcode if isinstance(value.step, steps.Pure) else None


def note_fusions(build: Translator, *operands: Value) -> None:
    """The backend may fuse a multiply into the add or narrowing that it feeds. That shows if the product is inexact."""
    seen, pending = build.state(_Products).seen, list(operands)
    while pending:
        register = pending.pop()
        step = register.step
        if register in seen or step is None:
            continue
        seen.add(register)
        if _opcode(register) is Opcode.FMUL and not register.literal:
            fewer, more = sorted(_precision(build, factor) for factor in step.operands)
            if fewer > 1 and fewer + more > FORMATS[register.dtype].fraction_bits + 1:
                build.inexact(Level.ORDER_DEPENDENT, step.location)
        elif _opcode(register) is Opcode.FNEG:
            pending += step.operands
        elif isinstance(step, steps.Move) and not step.across_lanes and step.opcode is not Opcode.SELECT:
            pending += step.operands[: step.moved]


def _precision(build: Translator, register: Value) -> int:
    """At most how many significant bits its values have."""
    known = build.state(_Products).precisions
    pending = [register]
    while pending:  # chains of inserts are too long to recurse down
        top = pending[-1]
        sources = _carried(top)
        if missing := [source for source in sources if source not in known]:
            pending += missing
        else:
            known[pending.pop()] = max(known[source] for source in sources) if sources else _own_precision(top)
    return known[register]


def _carried(register: Value) -> tuple[Value, ...]:
    """The registers whose significands this one's are, if it only moves or widens them."""
    step = register.step
    if step is None or register.constant is not None:
        return ()
    if isinstance(step, steps.Move):
        return step.operands[: step.moved]
    widens = _opcode(register) is Opcode.FCONVERT and width_of(step.operands[0].type) < width_of(register.type)
    return step.operands if widens or _opcode(register) in (Opcode.FNEG, Opcode.FABS) else ()


def _own_precision(register: Value) -> int:
    step, full = register.step, FORMATS[register.dtype].fraction_bits + 1
    if register.constant is not None:
        values = np.unique(convert(register.constant, np.float64))
        significands = np.frexp(values[np.isfinite(values)])[0]
        return next(bits for bits in range(full + 1) if not (np.ldexp(significands, bits) % 1).any())
    if isinstance(step, steps.Indeterminate):
        return 0
    if step is not None and _opcode(register) in (Opcode.SITOF, Opcode.UITOF):
        integer = step.operands[0]
        if integer.step is not None and _opcode(integer) is Opcode.ZEXT:
            integer = integer.step.operands[0]
        return min(full, width_of(integer.type))
    return full


def set_denormal_modes(build: Translator) -> None:
    """From the entry's attributes. Each compiler and version has its own spelling of them."""
    modes: dict[str, Flushing] = {}
    for setting in _settings(build.entry.attributes):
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
    mode = build.state(Mode)
    mode.half_and_double = modes.get("default", Flushing())
    mode.single = modes.get("float", mode.half_and_double)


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
