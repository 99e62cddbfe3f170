"""Writes the opcode tables of isa/encodings/ from what LLVM 22 does: `python -m tools.encodings`.

It needs Debian's `llvm-22`, and takes about a minute.
"""

import re
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from simgpu.machine.formats import instruction_sets
from tools.encodings.names import old_names, symbols
from tools.encodings.probing import Opcode, Operand, Prober
from tools.encodings.types import assign_types

_FOLDER = Path(__file__).parents[2] / "isa" / "encodings"
_HEADER = "# Made by `python -m tools.encodings` from what LLVM 22 does. README.md says how to read it.\n"

# Names that none of our targets prints, and that some may take: gfx10's, and short forms.
_OTHER_NAMES = """
    v_accvgpr_read v_accvgpr_write v_fmac_legacy_f32 v_fma_legacy_f32 v_dot4c_i32_i8 v_add_nc_u32 v_sub_nc_u32
    v_subrev_nc_u32 v_cvt_pkrtz_f16_f32 v_add3_nc_u32 v_xor_add_u32 s_andn1_saveexec_b32 s_andn2_saveexec_b32
    s_orn1_saveexec_b32 s_orn2_saveexec_b32 s_andn1_wrexec_b32 s_andn2_wrexec_b32 s_inst_prefetch buffer_atomic_csub
    global_atomic_csub buffer_atomic_fmin buffer_atomic_fmax buffer_atomic_fcmpswap global_atomic_fmin
    global_atomic_fmax global_atomic_fcmpswap flat_atomic_fmin flat_atomic_fmax flat_atomic_fcmpswap
    global_load_dword_addtid global_store_dword_addtid v_dot4_i32_i8 v_dot8_i32_i4
"""


def main() -> None:
    probers = {name: Prober(name) for name in instruction_sets()}
    opcodes = {name: list(prober.opcodes()) for name, prober in probers.items()}
    mnemonics = {opcode.mnemonic for each in opcodes.values() for opcode in each}
    candidates = {*mnemonics, *_OTHER_NAMES.split(), *(re.sub(r"(x\d+(_\d+b)?)_", r"\1", name) for name in mnemonics)}
    files: dict[str, dict[tuple[str, str], list[str]]] = defaultdict(lambda: defaultdict(list))
    for name, prober in probers.items():
        for row in _rows(prober, opcodes[name], candidates):
            files[instruction_sets()[name]["layers"][-1]][row].append(name)
    for layer, rows in files.items():
        (_FOLDER / f"{layer}.txt").write_text(_HEADER + "".join(_paragraphs(rows)), encoding="utf-8")


def _rows(prober: Prober, opcodes: list[Opcode], candidates: set[str]) -> Iterator[tuple[str, str]]:
    """Each is a heading, and an entry under it."""
    assign_types(opcodes, prober.llvm)
    _find_fixed_bits(prober, opcodes)
    for opcode in opcodes:
        yield _heading(opcode), f"{opcode.mnemonic}={opcode.number}"
    for table, entry in symbols(prober, opcodes):
        yield f"names {table}", entry
    for entry in old_names(prober.llvm, opcodes, candidates):
        yield "names old", entry


def _find_fixed_bits(prober: Prober, opcodes: list[Opcode]) -> None:
    examples = [opcode for opcode in opcodes if opcode.text and opcode.format.family != "VOPD"]
    for opcode, result in zip(examples, prober.llvm.assemble([opcode.text for opcode in examples])):
        format = opcode.format
        word = opcode.word if isinstance(result, str) else int.from_bytes(result[1][: format.size], "little")
        if word & format.mask not in format.patterns:  # the text does not say which of two formats it is in
            word = opcode.word
        opcode.fixed = word & ~(opcode.free | format.mask | format.opcode.mask)


def _heading(opcode: Opcode) -> str:
    operands = ", ".join(map(_spelling, opcode.operands))
    modifiers = " ".join(opcode.modifiers + [f"{opcode.fixed:#x}"] * bool(opcode.fixed))
    return f"{opcode.format.name} {opcode.suffix}".strip() + f"; {operands}; {modifiers}".rstrip()


def _spelling(operand: Operand) -> str:
    role = operand.role if operand.role == operand.field else f"{operand.role}@{operand.field}"
    return " ".join([role, "/".join(filter(None, (operand.type, operand.element))), operand.accepts, *operand.flags])


def _paragraphs(rows: dict[tuple[str, str], list[str]]) -> Iterator[str]:
    everyone = list(dict.fromkeys(name for names in rows.values() for name in names))
    groups: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for (heading, entry), names in rows.items():
        groups[heading]["" if len(names) == len(everyone) else " ".join(names) + ": "].append(entry)
    for heading in sorted(groups, key=lambda heading: heading.split(";")[0].split()[0]):
        yield f"\n{heading}\n"
        for names, entries in sorted(groups[heading].items()):
            indent = f"    {names}"
            yield textwrap.fill(" ".join(entries), 120, initial_indent=indent, subsequent_indent=indent) + "\n"


if __name__ == "__main__":
    main()
