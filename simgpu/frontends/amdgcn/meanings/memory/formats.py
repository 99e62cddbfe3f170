"""`buffer_*_format_*` and `tbuffer_*`."""

from functools import partial

from simgpu.frontends.amdgcn.instruction import Instruction
from simgpu.frontends.amdgcn.lifter import Lifter
from simgpu.frontends.amdgcn.meanings.memory.accesses import data_of, issuing, operand_of
from simgpu.frontends.amdgcn.meanings.memory.buffer import address, descriptor_in
from simgpu.frontends.amdgcn.meanings.memory.widths import Width
from simgpu.frontends.amdgcn.registers import words_of
from simgpu.frontends.amdgcn.registry import meaning
from simgpu.frontends.amdgcn.values import WORD, words
from simgpu.hardware.buffer_formats import Format, format_in, format_numbered
from simgpu.program.types import IntegerType


def _format(build: Lifter, instruction: Instruction) -> Format:
    if instruction.family == "MTBUF":
        return format_numbered(build, instruction.modifier("format"))
    return format_in(build, descriptor_in(build, operand_of(instruction, "srsrc")).flags)


def _load(count: int, bits: int, half: int, build: Lifter, instruction: Instruction) -> None:
    """Each of `count` results has that many `bits`."""
    format, destination, type = _format(build, instruction), data_of(instruction), IntegerType(bits)
    pointer = address(build, instruction, format.size)
    with issuing(build, instruction, gives=True):
        loaded = build.load(pointer, format.type)
    results = format.results(build, loaded, count, bits)
    if count * bits < WORD:
        return Width(bits, half=half).give(build, destination, results[0])
    results += [build.constant(0, type)] * (count * bits % WORD // bits)
    build.write_cells(destination, words_of(build.concatenate(results, words(len(results) * bits // WORD))))


def _store(count: int, bits: int, half: int, build: Lifter, instruction: Instruction) -> None:
    format = _format(build, instruction)
    format.require_plain_store(count, bits)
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
