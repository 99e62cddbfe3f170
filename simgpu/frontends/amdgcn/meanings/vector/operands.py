"""The operands of one vector instruction, with their modifiers.

A source is moved by DPP, narrowed by SDWA or `op_sel`, and given `abs` and then `neg`. A result is given `omod` and
then `clamp`, placed by SDWA, and written in the active lanes that DPP leaves enabled.
"""

from dataclasses import replace

from simgpu.errors import InputError
from simgpu.fidelity import Level
from simgpu.frontends.amdgcn import masks
from simgpu.frontends.amdgcn.floats import Float, element_type
from simgpu.frontends.amdgcn.instruction import Constant, Instruction, Operand
from simgpu.frontends.amdgcn.lifter import Lifter
from simgpu.frontends.amdgcn.meanings.vector.dpp import Routing
from simgpu.frontends.amdgcn.meanings.vector.inactive import fetched
from simgpu.frontends.amdgcn.terms import AnyTerm, Bit, Term, Unsigned
from simgpu.frontends.amdgcn.values import WORD
from simgpu.hardware import floats
from simgpu.program import indices
from simgpu.program.opcodes import Opcode
from simgpu.program.packing import bit_size
from simgpu.program.ssa import Value
from simgpu.program.types import F32, I8, I16, I32, FloatType, IntegerType, Type, VectorType, width_of

# By SDWA's selector: the first bit, and the type.
_FIELDS = (*((8 * byte, I8) for byte in range(4)), (0, I16), (16, I16), (0, I32))
_DWORD = 6
_PAD, _SEXT, _PRESERVE = range(3)  # what SDWA does with the rest of the result
_OMOD_FACTORS = (1.0, 2.0, 4.0, 0.5)


class Operands:
    def __init__(self, build: Lifter, instruction: Instruction) -> None:
        self.build, self.instruction = build, instruction
        self.sources = instruction.sources
        self.results = tuple(operand for operand in instruction.operands if operand.role.endswith("dst"))
        self.routing = Routing(build, instruction) if instruction.extension.startswith("dpp") else None
        self.lanes = masks.both(build.exec, self.routing.enabled) if self.routing else build.exec

    def flag(self, modifier: str, bit: int, default: int = 0) -> int:
        return self.instruction.modifier(modifier, default) >> bit & 1

    # Reading

    def term(self, kind: type[AnyTerm], operand: Operand) -> AnyTerm:
        if operand.type == "mask":
            return kind.read(self.build, operand)
        type = element_type(operand) if kind is Float else IntegerType(self.build.width_of(operand))
        return kind(self.build, self.read(operand, type))

    def half(self, kind: type[AnyTerm], operand: Operand, half: int) -> AnyTerm:
        """What a packed source gives to that half of the result."""
        build, element = self.build, element_type(operand)
        type, chosen = element if kind is Float else IntegerType(width_of(element)), half
        if operand.role != "vdst":
            position = int(operand.role[3])
            chosen = self.flag("op_sel_hi", position, -1) if half else self.flag("op_sel", position)
            operand = replace(operand, neg=operand.neg or bool(self.flag("neg_hi" if half else "neg_lo", position)))
        if isinstance(operand, Constant) and chosen:
            chosen = self._half_of_constant(operand)
        if self.instruction.extension:
            value = build.part(self._bits(operand, I32, None), chosen * I16.width, type)
        elif width_of(type) == WORD:
            value = build.gather([build.cells_of(operand)[chosen]], type, build.exec)
        else:
            value = build.read(replace(operand, half=chosen), type)
        return kind(build, self._signed(operand, value))

    def read(self, operand: Operand, type: Type, index: Value | None = None) -> Value:
        return self._signed(operand, self._bits(operand, type, index))

    def _bits(self, operand: Operand, type: Type, index: Value | None) -> Value:
        build, size = self.build, bit_size(type)
        if self.routing and operand.role == "src0":
            if self.routing.fetches:  # which only targets with no DPP on 64 bits can
                whole = fetched(build, operand, index)
            else:
                whole = build.read(operand, IntegerType(max(size, WORD)), index=index)
            return build.part(self.routing.move(whole), I16.width * (operand.half or 0), type)
        selector = self.instruction.modifier(f"{operand.role}_sel", _DWORD)
        if selector == _DWORD:
            return build.read(operand, type, index=index)
        field = build.part(build.read(operand, I32), *_field(selector))
        return build.repack(indices.resize(build, field, IntegerType(size), is_signed=operand.sext), type)

    def _signed(self, operand: Operand, value: Value) -> Value:
        """On an integer too, `abs` and `neg` are of the sign bit."""
        if not (operand.abs or operand.neg):
            return value
        if isinstance(value.element, FloatType):
            value = self.build.elementwise(Opcode.FABS, value) if operand.abs else value
            return self.build.elementwise(Opcode.FNEG, value) if operand.neg else value
        if self.instruction.family == "VOP3P":
            self.build.inexact(Level.ASSUMED)
        sign = 1 << width_of(value.type) - 1
        return (Unsigned(self.build, value) & ~(sign * operand.abs) ^ sign * operand.neg).value

    def _half_of_constant(self, operand: Constant) -> int:
        """What stands for its high half. From gfx11 on, an inline one is repeated outside VOP3P, and in bf16."""
        repeats = self.build.target.major >= 11 and (self.instruction.family != "VOP3P" or operand.type == "pk_bf16")
        if operand.bits and not operand.literal and (repeats or operand.type in ("pk_f32", "pk_b32", "pk_bf16")):
            self.build.inexact(Level.ASSUMED)
        return int(operand.literal or not repeats)

    # Writing

    def give(self, operand: Operand, result: Term) -> None:
        if isinstance(result, Bit):
            self.build.write_mask(operand, masks.both(masks.of(result.value), self.lanes))
        else:
            self.write(operand, self.finished(result))

    def finished(self, result: Term, *, always_flushed: bool = False) -> Value:
        """With `omod` and `clamp`. An integer's meaning sees to its own `clamp`."""
        build, value, omod = self.build, result.value, self.instruction.modifier("omod")
        is_old = build.target.major < 12
        if not isinstance(result, Float):
            if omod:
                raise InputError("an output modifier on an integer result is not modelled")
            return value
        if omod and not build.target.generation.startswith("rdna"):
            build.inexact(Level.ASSUMED)
        flushes = result.mode.flushing.results or (always_flushed and value.type == F32)
        if omod and (not is_old or (flushes and not build.mode.ieee)):
            value = floats.scale_output(build, value, _OMOD_FACTORS[omod])
        if self.instruction.modifier("clamp"):
            value = floats.clamp(build, value, keeps_nans=is_old and not build.mode.dx10_clamp)
        return value

    def write(self, operand: Operand, value: Value, index: Value | None = None) -> None:
        if self.instruction.modifier("dst_sel", _DWORD) != _DWORD:
            value = self._placed(operand, value)
        self.build.write(operand, value, lanes=self.lanes if self.routing else None, index=index)

    def write_halves(self, operand: Operand, low: Value, high: Value) -> None:
        self.write(operand, self.build.concatenate([low, high], VectorType((2,), low.type)))

    def _placed(self, operand: Operand, value: Value) -> Value:
        build, unused = self.build, self.instruction.modifier("dst_unused")
        start, type = _field(self.instruction.modifier("dst_sel"))
        field = build.part(value, 0, type)
        if unused == _SEXT:
            return (Unsigned(build, indices.resize(build, field, I32, is_signed=True)) << start).value
        if unused not in (_PAD, _PRESERVE):
            raise InputError(f"SDWA has no dst_unused {unused}")
        old = build.read(operand, I32) if unused == _PRESERVE else build.constant(0, I32)
        parts = [field if at == start else build.part(old, at, type) for at in range(0, WORD, width_of(type))]
        return build.concatenate(parts, I32)


def _field(selector: int) -> tuple[int, Type]:
    if selector >= len(_FIELDS):
        raise InputError(f"SDWA has no selector {selector}")
    return _FIELDS[selector]
