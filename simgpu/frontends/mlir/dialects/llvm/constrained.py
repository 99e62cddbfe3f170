"""The constrained float intrinsics. They round as MODE says: the rounding that they name is only a promise."""

import numpy as np

from simgpu.frontends.mlir.floats import float_step
from simgpu.frontends.mlir.translator import Translator
from simgpu.hardware.mode import float_mode
from simgpu.ir.core import Op
from simgpu.ir.enumerations import ROUNDING_MODES
from simgpu.numerics.rounding import Rounding
from simgpu.ops.registry import operation
from simgpu.program.opcodes import Opcode
from simgpu.program.poison import Undefined
from simgpu.program.ssa import Value

_STEM = "llvm.intr.experimental.constrained."
_OPCODES = {"fadd": Opcode.FADD, "fsub": Opcode.FSUB, "fmul": Opcode.FMUL, "fma": Opcode.FMA}
_PROMISED = {
    "towardzero": Rounding.TOWARD_ZERO,
    "tonearest": Rounding.NEAREST_EVEN,
    "upward": Rounding.UPWARD,
    "downward": Rounding.DOWNWARD,
}


@operation(*(_STEM + name for name in _OPCODES))
def constrained(op: Op, build: Translator, *operands: Value) -> Value:
    promised = ROUNDING_MODES[op.attributes["roundingmode"]]
    rounding = float_mode(build, op.result.type, op.result.type).rounding
    result = float_step(op, build, _OPCODES[op.name.removeprefix(_STEM)], *operands, rounding=rounding)
    if promised == "dynamic" or _PROMISED.get(promised) is rounding:
        return result
    reason = "the rounding that it names is not the wave's, and the backend does not set it"
    return build.promise(result, Undefined(lambda values: np.ones(values.shape, bool), reason))
