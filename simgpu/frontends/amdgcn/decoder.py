"""Bytes to instructions. Fields that an opcode does not use are ignored, since compilers fill them differently."""

from dataclasses import replace
from functools import lru_cache
from typing import Any

from simgpu.errors import InputError
from simgpu.frontends.amdgcn.constants import LITERAL, inline_constants, literal_bits
from simgpu.frontends.amdgcn.instruction import Constant, Immediate, Instruction, Operand, Register
from simgpu.frontends.amdgcn.modifiers import is_reserved
from simgpu.frontends.amdgcn.printer import register_name
from simgpu.frontends.amdgcn.shapes import is_mixed, operand_type, register_count
from simgpu.machine.encodings import Form, Slot, encodings_of
from simgpu.machine.targets import Target

LONGEST = 16  # bytes
_VGPR = 256  # the code of v0, and how many there are
_SCALAR_REGISTERS = 128  # the codes below are theirs
_NO_SADDR = 127  # on gfx9; later it is `null`


def decode(code: bytes, target: Target, wave: int, offset: int = 0) -> Instruction:
    """The instruction at `code[offset:]`."""
    data = code[offset : offset + LONGEST]
    word, encodings = int.from_bytes(data, "little"), encodings_of(target)
    form = encodings.form_of(word)
    if form is None:
        raise InputError(f"{word & 0xFFFF_FFFF:#010x} starts no instruction of {target.name}")
    word &= (1 << 8 * (form.format.size + 4)) - 1
    instruction = _remembered(form, word, target, wave)
    if form.format.family == "VOPD":
        other = encodings.form_in(encodings.formats["VOPD.second"], word)
        if other is None:
            raise InputError(f"{form.mnemonic} is paired with no instruction of {target.name}")
        second = instruction_of(other, word, target, wave)
        size = max(instruction.size, second.size)
        instruction = replace(instruction, size=size, second=replace(second, size=size))
    if instruction.size > len(data):
        raise InputError(f"the code ends in the middle of {instruction.mnemonic}")
    return instruction


def instruction_of(form: Form, word: int, target: Target, wave: int) -> Instruction:
    """`word` holds any literal too, after the format's own bytes."""
    format = form.format
    reader = _Reader(form, word, target, wave)
    for name, value in reader.modifiers.items():
        if is_reserved(name, value, target):
            raise InputError(f"{form.mnemonic} has no {name} {value} on {target.name}")
    operands = tuple(operand for slot in form.slots if (operand := reader.operand(slot)))
    has_literal = any(isinstance(operand, Constant) and operand.literal for operand in operands)
    size = format.size + 4 * has_literal
    return Instruction(form.mnemonic, form.family, operands, reader.modifiers, size, format.extension)


_remembered = lru_cache(maxsize=4096)(instruction_of)  # unoptimized code repeats itself


class _Reader:
    def __init__(self, form: Form, word: int, target: Target, wave: int) -> None:
        self.form, self.word, self.wave = form, word, wave
        self.files = encodings_of(target).files
        self.off = self.files["null"].start if "null" in self.files else _NO_SADDR
        self.modifiers = {each.name: each.field.get(word) & each.mask for each in form.modifiers}
        saddr = form.format.operands.get("saddr")
        self.has_saddr = saddr is not None and form.format.family != "FLAT" and saddr.get(word) != self.off

    def operand(self, slot: Slot) -> Operand | None:
        type = operand_type(self.form, slot, self.modifiers, self.wave, has_saddr=self.has_saddr)
        flags = {name: field.get(self.word) for name, field in slot.flags.items()}
        code = self._code(slot, flags)
        if type is None or code is None:
            return None
        if slot.accepts == "n":
            return Immediate(role=slot.role, type=type, value=code)
        common: dict[str, Any] = {name: True for name in ("abs", "neg", "sext") if flags.get(name)}
        common |= {"role": slot.role, "type": type, "half": flags.get("true16", flags.get("half"))}
        if type == "f16" and is_mixed(self.form.mnemonic):
            common["half"] = self.modifiers["op_sel"] >> int(slot.role[3]) & 1
        if "true16" in flags and slot.field and slot.flags["true16"].mask & slot.field.mask:
            # The half is the top bit of a VGPR's number, so nothing else can name the high one.
            code, common["half"] = (code & ~128, common["half"]) if code >= _VGPR else (code, 0)
        return self._named_by(code, slot, bool(flags.get("acc")), common)

    def _code(self, slot: Slot, flags: dict[str, int]) -> int | None:
        """As a source's field would hold it. None if the operand is off."""
        if slot.field is None or flags.get("named") == 0:
            return LITERAL if slot.place == "literal" else self.files["vcc"].start
        if flags.get("immediate") and flags["enabled"]:
            self.modifiers["imm"] = 1  # which tells `s4 offset:0x0` from `s4`
        elif flags.get("immediate") == 0:
            in_offset, self.modifiers["offset"] = self.modifiers["offset"] & 127, 0
            return slot.field.get(self.word) if flags["enabled"] else in_offset
        code = slot.field.get(self.word)
        if flags.get("enabled") == 0 or (slot.role == "saddr" and not self.has_saddr):
            return None
        if self.form.format.family == "SMEM" and slot.role == "soffset" and code == self.off and not flags:
            return None
        is_vector = slot.field.width < 9 and slot.accepts[0] in "va" and not flags.get("scalar")
        return code + _VGPR * is_vector

    def _named_by(self, code: int, slot: Slot, is_accumulator: bool, common: dict[str, Any]) -> Operand:
        type = common["type"]
        count, constants = register_count(type, self.wave), inline_constants(slot.element or type)
        if type == "mask" and count == 1:
            constants = inline_constants("b32")
        if code >= _VGPR:
            file = "a" if is_accumulator or slot.accepts[0] == "a" else "v"
            register = Register(file=file, number=code - _VGPR, count=count, **common)
            return self._checked(register, file in slot.accepts and code + count <= 2 * _VGPR)
        if code in constants and "c" in slot.accepts:
            return Constant(bits=constants[code], **common)
        if code == LITERAL and "l" in slot.accepts:
            literal = self.word >> 8 * self.form.format.size & 0xFFFF_FFFF
            return Constant(bits=literal_bits(literal, type), literal=True, **common)
        for file, codes in self.files.items():
            if code in codes:
                register = Register(file=file, number=code - codes.start, count=count, **common)
                if code < _SCALAR_REGISTERS:
                    is_accepted = "s" in slot.accepts
                else:  # SCC, an aperture and their kin can only be read
                    is_accepted = not slot.role.endswith("dst") and bool({"s", "c"} & set(slot.accepts))
                return self._checked(register, is_accepted and _fits(file, register.number, count, len(codes)))
        raise InputError(f"{self.form.mnemonic} cannot have the operand code {code} as its {slot.role}")

    def _checked(self, register: Register, is_allowed: bool) -> Register:
        if not is_allowed:
            raise InputError(f"{self.form.mnemonic} cannot have {register_name(register)} as its {register.role}")
        return register


def _fits(file: str, number: int, count: int, size: int) -> bool:
    """A run of scalar registers is aligned. What is no storage, such as `null`, reads at any width."""
    if size == 1 and file != "m0":
        return True
    return number + count <= size and number % (1 if count == 1 else 2 if count == 2 else 4) == 0
