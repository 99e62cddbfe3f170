"""The registers that an instruction reads and writes.

A set of registers is an integer with a bit for each half of each, since a 16-bit load leaves the other half free.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import NamedTuple, TypeAlias

from simgpu.frontends.amdgcn.instruction import Instruction, Register
from simgpu.frontends.amdgcn.values import WORD

Registers: TypeAlias = int

HALVES = 2
_SIZES = {"v": 256, "a": 256, "s": 108, "vcc": 2, "ttmp": 16, "exec": 2, "flat_scratch": 2, "xnack_mask": 2, "m0": 2}
_STARTS = {file: sum(list(_SIZES.values())[:position]) for position, file in enumerate(_SIZES)}


def _named(pattern: str) -> Callable[[str], bool]:
    return cache(lambda mnemonic: bool(re.fullmatch(pattern, mnemonic)))


_reads_destination = _named(
    r"v_(dual_|pk_)?(f?mac_|dot\d(c|acc)_|smfmac_|swmmac_|cvt_pkaccum_|.*swap).*|s_(addk|mulk|cmovk?|bitset\d|fmac)_.*"
)
_has_no_destination = _named(r"s_(cmpk_|setreg_|waitcnt_|cbranch_).*")
_swaps = _named(r"v_.*swap.*")
_reads_vcc = _named(r"v_div_fmas_.*|v_dual_cndmask_b32|s_cbranch_vccn?z")
_moves_a_half = _named(r".*_d16(?!_format|_hi_format).*|.*_(store|write)_(b8|b16|byte|short)")


class Use(NamedTuple):
    register: Register
    registers: Registers
    is_written: bool


@dataclass(frozen=True, eq=False)
class Footprint:
    instruction: Instruction
    uses: tuple[Use, ...]
    reads: Registers
    writes: Registers


def span(first: int, count: int) -> Registers:
    """`first` counts through all the files."""
    return (1 << HALVES * count) - 1 << HALVES * first


def number_of(register: Register, first_agpr: int | None) -> int:
    """Counting through all the files."""
    return register.number + (first_agpr if first_agpr and register.file == "a" else _STARTS[register.file])


def numbers_in(registers: Registers) -> range:
    """From the first to the last."""
    return range(((registers & -registers).bit_length() - 1) // HALVES, (registers.bit_length() + 1) // HALVES)


FILES = {file: span(_STARTS[file], size) for file, size in _SIZES.items()}
FILES["vector"] = FILES["v"] | FILES["a"]
FILES["scalar"] = span(0, sum(_SIZES.values())) & ~FILES["vector"]


@lru_cache(maxsize=4096)
def footprint_of(instruction: Instruction, wave: int, first_agpr: int | None) -> Footprint:
    uses, reads, writes = [], 0, 0
    for half in filter(None, (instruction, instruction.second)):
        for register, is_written in _operands(half, wave):
            if register.file in _SIZES:
                registers = _touched(half, register, is_written) << HALVES * number_of(register, first_agpr)
                uses.append(Use(register, registers, is_written))
                reads, writes = (reads, writes | registers) if is_written else (reads | registers, writes)
    return Footprint(instruction, tuple(uses), reads, writes)


def destinations(instruction: Instruction) -> Iterator[Register]:
    """Those that it lists."""
    for half in filter(None, (instruction, instruction.second)):
        yield from (each for each in half.operands if isinstance(each, Register) and _is_destination(half, each))


def _is_destination(instruction: Instruction, register: Register) -> bool:
    name = instruction.mnemonic
    if register.role in ("sdata", "vdata") and instruction.family in ("SMEM", "MUBUF", "MTBUF"):
        return instruction.returns if "atomic" in name else "store" not in name and not instruction.modifier("lds")
    return register.role in ("vdst", "sdst") and not _has_no_destination(name)


def _operands(instruction: Instruction, wave: int) -> Iterator[tuple[Register, bool]]:
    """Each with whether it is written. One that is also read comes twice."""
    name = instruction.mnemonic
    for register in [each for each in instruction.operands if isinstance(each, Register)]:
        is_destination = _is_destination(instruction, register)
        if not is_destination or _reads_destination(name) or (register.role.endswith("data") and "atomic" in name):
            yield register, False
        if is_destination or _swaps(name):
            yield register, True
    if _reads_vcc(name):
        yield Register(role="", type="mask", file="vcc", count=wave // WORD), False
    if name.startswith("v_cmpx"):
        yield Register(role="", type="mask", file="exec", count=wave // WORD), True


def _touched(instruction: Instruction, register: Register, is_written: bool) -> Registers:
    """Counting from the operand's first register."""
    name, role = instruction.mnemonic, register.role
    if register.file in "va" and register.count == 1:
        if register.half is not None:
            return 1 << register.half
        if role in ("vdst", "vdata", "data0") and _moves_a_half(name):
            return 1 << ("_hi" in name)
    if register.type in ("pk_f32", "pk_b32") and role.startswith("src") and register.count == 2:
        fields = ("op_sel",) if name == "v_pk_mov_b32" else ("op_sel", "op_sel_hi")
        return sum({span(instruction.modifier(field) >> int(role[3]) & 1, 1) for field in fields})
    return span(
        0, register.count // 2 if is_written and role.endswith("data") and "cmpswap" in name else register.count
    )
