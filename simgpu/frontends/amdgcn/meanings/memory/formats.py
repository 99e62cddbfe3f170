"""`buffer_*_format_*` and `tbuffer_*`, for the formats of whole integers and floats. The others are for graphics."""

import re
from functools import partial
from typing import NamedTuple

from simgpu.errors import InputError
from simgpu.fidelity import Level
from simgpu.frontends.amdgcn.immediates import name_of
from simgpu.frontends.amdgcn.instruction import Instruction
from simgpu.frontends.amdgcn.lifter import Lifter
from simgpu.frontends.amdgcn.meanings.memory.accesses import data_of, issuing, operand_of
from simgpu.frontends.amdgcn.meanings.memory.buffer import BufferDescriptor, address
from simgpu.frontends.amdgcn.meanings.memory.widths import Width
from simgpu.frontends.amdgcn.mode import Field
from simgpu.frontends.amdgcn.registers import words_of
from simgpu.frontends.amdgcn.registry import meaning
from simgpu.frontends.amdgcn.values import WORD, words
from simgpu.program import indices
from simgpu.program.opcodes import Opcode
from simgpu.program.ssa import Value
from simgpu.program.types import F16, F32, FloatType, IntegerType, Type, VectorType

_ZERO, _ONE, _FIRST_COMPONENT = 0, 1, 4  # what a descriptor can select for each register
_DATA, _NUMBER, _UNIFIED = Field(15, 4), Field(12, 3), Field(12, 6)  # of its flags: gfx9's two, and the later one


class Format(NamedTuple):
    components: int
    bits: int  # in each
    kind: str
    selected: list[int]

    @property
    def type(self) -> Type:
        return VectorType((self.components,), IntegerType(self.bits))


def _format(build: Lifter, instruction: Instruction) -> Format:
    target = build.target
    if instruction.family == "MTBUF":
        code, selected = instruction.modifier("format"), None
    else:
        flags = build.fix(BufferDescriptor.read(build, operand_of(instruction, "srsrc")).flags.value).integer
        if flags is None:
            raise InputError("a format that only running tells is not modelled")
        code = _UNIFIED.of(flags) if target.major >= 10 else _DATA.of(flags) | _NUMBER.of(flags) << 4
        selected = [Field(3 * place, 3).of(flags) for place in range(4)]
    parts = [code] if target.major >= 10 else [code & 15, code & ~15 | 1]
    usual = ("8", "UNORM") if target.major < 10 else ("8_UNORM",)  # what a code of 1 stands for
    names = (own if part == 1 else name_of("format", part, target) or str(part) for part, own in zip(parts, usual))
    name = "_".join(re.sub("BUF_(FMT|DATA_FORMAT|NUM_FORMAT)_", "", each) for each in names)
    if not (match := re.fullmatch(r"(8|16|32)((?:_\1)*)_(UINT|SINT|FLOAT)", name)) or match.group(1, 3) == (
        "8",
        "FLOAT",
    ):
        raise InputError(f"the format {name} is not modelled, only those of whole integers and floats")
    build.inexact(Level.ASSUMED)  # what becomes of an element that is out of range in part
    count = 1 + match[2].count("_")
    natural = [_FIRST_COMPONENT + place if place < count else _ONE if place == 3 else _ZERO for place in range(4)]
    return Format(count, int(match[1]), match[3], selected or natural)


def _load(count: int, bits: int, half: int, build: Lifter, instruction: Instruction) -> None:
    """Each of `count` results has that many `bits`."""
    format, destination, type = _format(build, instruction), data_of(instruction), IntegerType(bits)
    if format.bits > bits:
        raise InputError("narrowing 32 bits to 16 is not modelled")
    pointer = address(build, instruction, format.components * format.bits // 8)
    with issuing(build, instruction, gives=True):
        loaded = build.load(pointer, format.type)

    def result(selector: int) -> Value:
        place = selector - _FIRST_COMPONENT
        if not 0 <= place < format.components:
            is_one = selector == _ONE or place == 3
            return build.repack(
                build.constant(int(is_one), FloatType(f"f{bits}") if format.kind == "FLOAT" else type), type
            )
        component = build.part(loaded, place * format.bits, IntegerType(format.bits))
        if format.kind == "FLOAT" and format.bits < bits:
            return build.repack(build.elementwise(Opcode.FCONVERT, build.repack(component, F16), type=F32), type)
        return indices.resize(build, component, type, is_signed=format.kind == "SINT")

    results = [result(selector) for selector in format.selected[:count]]
    if count * bits < WORD:
        return Width(bits, half=half).give(build, destination, results[0])
    results += [build.constant(0, type)] * (count * bits % WORD // bits)
    build.write_cells(destination, words_of(build.concatenate(results, words(len(results) * bits // WORD))))


def _store(count: int, bits: int, half: int, build: Lifter, instruction: Instruction) -> None:
    format = _format(build, instruction)
    if (count, bits) != (format.components, format.bits) or format.selected[:count] != [4, 5, 6, 7][:count]:
        raise InputError("a store that converts, reorders or leaves out components is not modelled")
    data = build.part(build.read(data_of(instruction), words(-(-count * bits // WORD))), half * bits, format.type)
    pointer = address(build, instruction, count * bits // 8)
    with issuing(build, instruction, gives=False):
        build.store(pointer, data)


for _verb, _access in (("load", _load), ("store", _store)):
    for _prefix in (f"buffer_{_verb}", f"tbuffer_{_verb}"):
        for _count in range(1, 5):
            _axes = "xyzw"[:_count]
            meaning(f"{_prefix}_format_{_axes}")(partial(_access, _count, 32, 0))
            meaning(f"{_prefix}_format_d16_{_axes}", f"{_prefix}_d16_format_{_axes}")(partial(_access, _count, 16, 0))
        meaning(f"{_prefix}_format_d16_hi_x", f"{_prefix}_d16_hi_format_x")(partial(_access, 1, 16, 1))
