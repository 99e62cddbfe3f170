"""The MODE register: which subnormals are flushed, and what becomes of a value that overflows f16."""

from dataclasses import dataclass, field

from simgpu.program.builder import Builder
from simgpu.program.floats import FloatMode, Flushing
from simgpu.program.types import BF16, F16, F32, F64, Type, element_of


@dataclass
class Mode:
    """As it is at the place that is being built. A front end sets it in `build.state(Mode)`."""

    single: Flushing = field(default_factory=Flushing)  # of f32, in which bf16 is computed too
    half_and_double: Flushing = field(default_factory=Flushing)
    fp16_overflow: bool = False


def flushing(build: Builder, element: Type) -> Flushing:
    mode = build.state(Mode)
    return mode.single if element in (F32, BF16) else mode.half_and_double if element in (F16, F64) else Flushing()


def saturates(build: Builder) -> bool:
    """Whether finite values that overflow f16 or an 8-bit format stop at its largest value."""
    return build.state(Mode).fp16_overflow


def float_mode(build: Builder, source: Type, result: Type) -> FloatMode:
    """For arithmetic from operands of one type to a result of another."""
    flushes = Flushing(flushing(build, element_of(result)).results, flushing(build, element_of(source)).operands)
    return FloatMode(flushing=flushes, saturating=element_of(result) == F16 and saturates(build))
