"""Where the backend is free to fuse operations, so that one of them is not rounded."""

from dataclasses import dataclass, field

import numpy as np

from simgpu.fidelity import Level
from simgpu.frontends.mlir.translator import Translator
from simgpu.numerics.convert import convert
from simgpu.numerics.formats import FORMATS
from simgpu.program import steps
from simgpu.program.opcodes import Opcode
from simgpu.program.ssa import Value
from simgpu.program.types import width_of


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
