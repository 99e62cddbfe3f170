"""The MODE register: how floats round, and what becomes of subnormals, NaNs and a value that overflows f16."""

from dataclasses import dataclass, field

from simgpu.machine.targets import Target
from simgpu.numerics.rounding import Rounding
from simgpu.program.builder import Builder
from simgpu.program.floats import FloatMode, Flushing, Nans
from simgpu.program.types import BF16, F16, F32, F64, FloatType, Type, element_of

ROUNDINGS = (Rounding.NEAREST_EVEN, Rounding.UPWARD, Rounding.DOWNWARD, Rounding.TOWARD_ZERO)  # as MODE numbers them


@dataclass
class Mode:
    """As it is at the place that is being built. A front end sets it in `build.state(Mode)`."""

    single: Flushing = field(default_factory=Flushing)  # of f32, in which bf16 is computed too
    half_and_double: Flushing = field(default_factory=Flushing)
    fp16_overflow: bool = False
    single_rounding: Rounding = Rounding.NEAREST_EVEN
    half_and_double_rounding: Rounding = Rounding.NEAREST_EVEN
    nans: Nans = field(default_factory=Nans)


def flushing(build: Builder, element: Type) -> Flushing:
    mode = build.state(Mode)
    return mode.single if element in (F32, BF16) else mode.half_and_double if element in (F16, F64) else Flushing()


def nan_rules(target: Target, *, ieee: bool) -> Nans:
    """Under that value of the IEEE bit, which gfx12 does not have."""
    if target.major >= 12:
        return Nans()
    return Nans(stay_signalling=not ieee, signalling_wins=ieee, last_wins=target.major == 9)


def saturates(build: Builder) -> bool:
    """Whether finite values that overflow f16 or an 8-bit format stop at its largest value."""
    return build.state(Mode).fp16_overflow


def float_mode(build: Builder, source: Type, result: Type) -> FloatMode:
    """For arithmetic from operands of one type to a result of another."""
    flushes = Flushing(flushing(build, element_of(result)).results, flushing(build, element_of(source)).operands)
    mode, element = build.state(Mode), element_of(result)
    if not isinstance(element, FloatType):
        return FloatMode(flushing=flushes)
    rounding = mode.half_and_double_rounding if element in (F16, F64) else mode.single_rounding
    return FloatMode(rounding, flushes, element == F16 and saturates(build), mode.nans)
