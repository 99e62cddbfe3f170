"""The instructions that approximate a function of one float."""

from simgpu.errors import InputError
from simgpu.fidelity import Level
from simgpu.hardware.mode import float_mode
from simgpu.machine.transcendentals import is_measured
from simgpu.numerics.transcendentals import ROOTS
from simgpu.program.builder import Builder
from simgpu.program.floats import Flushing
from simgpu.program.opcodes import Opcode
from simgpu.program.poison import Flag
from simgpu.program.ssa import Value
from simgpu.program.types import F16, F32, F64

_PERIODIC = ("sin", "cos")


def approximate(build: Builder, instruction: str, value: Value, flags: Flag = Flag.NONE) -> Value:
    """By its name in `numerics.transcendentals`."""
    require_float(build, value, on_doubles=instruction in ROOTS)
    mode = float_mode(build, value.type, value.type)
    if value.element == F32 and instruction not in _PERIODIC:
        mode = mode._replace(flushing=Flushing())  # it flushes by itself, whatever the mode
    if value.element == F16 and instruction in _PERIODIC:
        build.inexact(Level.APPROXIMATE)
    elif not is_measured(build.target, instruction, str(value.element)):
        build.inexact(Level.ASSUMED)
    return build.elementwise(Opcode.TRANSCENDENTAL, value, immediate=instruction, mode=mode, flags=flags)


def require_float(build: Builder, value: Value, *, on_doubles: bool = True) -> None:
    if value.element not in (F16, F32, F64)[: 2 + on_doubles]:
        raise InputError(f"{build.target} does not have this instruction for {value.type}")
