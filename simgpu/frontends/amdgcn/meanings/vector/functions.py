"""The transcendentals, and the steps of a division."""

from simgpu.fidelity import Level
from simgpu.frontends.amdgcn.floats import Float
from simgpu.frontends.amdgcn.lifter import Lifter
from simgpu.frontends.amdgcn.meanings.vector.forms import each, vector, with_operands
from simgpu.frontends.amdgcn.meanings.vector.operands import Operands
from simgpu.frontends.amdgcn.terms import Bit
from simgpu.hardware import functions
from simgpu.program.floats import Flushing, Nans
from simgpu.program.opcodes import Opcode
from simgpu.program.types import I1

# By the name in `hardware.functions`. The `v_s_` forms read and write scalar registers.
_FUNCTIONS = {
    "rcp": each("v_rcp_{}", "f16 f32 f64 iflag_f32") + each("v_s_rcp_{}", "f16 f32"),
    "rsq": each("v_rsq_{}", "f16 f32 f64") + each("v_s_rsq_{}", "f16 f32"),
    "sqrt": each("v_sqrt_{}", "f16 f32 f64") + each("v_s_sqrt_{}", "f16 f32"),
    "exp2": each("v_exp_{}", "f16 f32 legacy_f32") + each("v_s_exp_{}", "f16 f32"),
    "log": each("v_log_{}", "f16 f32 legacy_f32") + each("v_s_log_{}", "f16 f32"),
    "sin": each("v_sin_{}", "f16 f32"),
    "cos": each("v_cos_{}", "f16 f32"),
}
_FUNCTION_OF = {mnemonic: name for name, mnemonics in _FUNCTIONS.items() for mnemonic in mnemonics}


@with_operands(*_FUNCTION_OF)
def transcendental(build: Lifter, operands: Operands) -> None:
    a, name = operands.term(Float, *operands.sources), _FUNCTION_OF[operands.instruction.mnemonic]
    if "legacy" in operands.instruction.mnemonic:  # an older approximation, which is not known
        build.inexact(Level.APPROXIMATE)
    result = a.like(functions.approximate(build, name, a.value))
    operands.write(operands.results[0], operands.finished(result, always_flushed=name not in ("sin", "cos")))


@vector("v_div_scale_f32", "v_div_scale_f64")
def div_scale(a: Float, d: Float, n: Float) -> tuple[Float, Bit]:
    flag = a.build.elementwise(Opcode.DIV_FLAG, d.value, n.value, type=I1)
    return a.apply(Opcode.DIV_SCALE, d, n), Bit(a.build, flag)


@vector("v_div_fmas_f32", "v_div_fmas_f64")
def div_fmas(a: Float, b: Float, c: Float) -> Float:
    """It never flushes its operands."""
    flag = Bit.read(a.build, a.build.named("vcc"))
    return a.apply(Opcode.DIV_FMAS, b, c, flag, flushing=Flushing(results=a.mode.flushing.results), nans=Nans())


@vector(*each("v_div_fixup_{}", "f16 f32 f64 legacy_f16"))
def div_fixup(quotient: Float, d: Float, n: Float) -> Float:
    """It never flushes the quotient."""
    if d.mode.flushing.operands:
        d, n = d.canonical(), n.canonical()
    return quotient.apply(Opcode.DIV_FIXUP, d, n, flushing=Flushing(), saturating=False, nans=Nans())
