"""The instructions that approximate a function of one float."""

from simgpu.errors import InputError
from simgpu.fidelity import Level
from simgpu.hardware.mode import float_mode
from simgpu.program.builder import Builder
from simgpu.program.floats import Flushing
from simgpu.program.opcodes import Opcode
from simgpu.program.poison import Flag
from simgpu.program.ssa import Value
from simgpu.program.types import F16, F32, F64

# By instruction: the function, and whether f64 has it too.
INSTRUCTIONS = {
    "rcp": ("rcp", True),
    "rsq": ("rsqrt", True),
    "sqrt": ("sqrt", True),
    "exp2": ("exp2", False),
    "log": ("log2", False),
    "sin": ("sin_turns", False),
    "cos": ("cos_turns", False),
}


def approximate(build: Builder, instruction: str, value: Value, flags: Flag = Flag.NONE) -> Value:
    """In f32, all but the sine and cosine flush subnormals whatever the mode."""
    function, on_doubles = INSTRUCTIONS[instruction]
    require_float(build, value, on_doubles=on_doubles)
    if value.shape:
        raise InputError(f"it takes a scalar, not {value.type}")
    mode = float_mode(build, value.type, value.type)
    if value.type == F32 and instruction not in ("sin", "cos"):
        mode = mode._replace(flushing=Flushing(True, True))
    build.inexact(Level.APPROXIMATE)
    return build.elementwise(Opcode.FUNCTION, value, immediate=function, mode=mode, flags=flags)


def require_float(build: Builder, value: Value, *, on_doubles: bool = True) -> None:
    if value.element not in (F16, F32, F64)[: 2 + on_doubles]:
        raise InputError(f"{build.target} does not have this instruction for {value.type}")
