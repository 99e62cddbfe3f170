"""Each target's opcodes, with their operands and modifiers. `isa/encodings/README.md` describes the tables."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from simgpu.machine import isa
from simgpu.machine.formats import Field, Format, formats_of, instruction_sets, modifier_default
from simgpu.machine.targets import Target


@dataclass(frozen=True)
class Slot:
    """The place of an operand."""

    role: str
    place: str  # the name of its field; or `vcc` or `literal`, which have none
    field: Field | None
    types: tuple[str, str]  # in wave32 and in wave64; of a number, how it is written
    element: str  # the type of a constant that stands for a run of registers
    accepts: str  # v, a, s: registers of those kinds; c: an inline constant; l: a literal; n: a plain number
    flags: Mapping[str, Field]

    def type(self, wave: int) -> str:
        return self.types[wave == 64]


@dataclass(frozen=True)
class Modifier:
    name: str
    field: Field
    default: int
    entries: tuple[int | None, ...]  # if it is written as a list, the bit that each entry stands for
    mask: int  # the bits of its value that this opcode uses
    required: bool


@dataclass(frozen=True, eq=False)
class Form:
    """One way to encode an instruction."""

    format: Format
    opcode: int
    mnemonic: str
    suffix: str  # as printed: `_e32`, `_e64_dpp`...
    slots: tuple[Slot, ...]  # in assembly order
    modifiers: tuple[Modifier, ...]  # likewise
    fixed: int

    @property
    def family(self) -> str:
        return "VINTERP" if self.mnemonic.startswith("v_interp") else self.format.family

    @property
    def bits(self) -> int:
        """Its word, before any operand or modifier is put in."""
        return self.format.opcode.put(self.format.patterns[0] | self.fixed, self.opcode)


class _Row(NamedTuple):
    format: str
    opcode: int
    mnemonic: str
    heading: str


class Encodings:
    """One instruction set. Forms are made as they are asked for, since a kernel uses few."""

    def __init__(self, name: str) -> None:
        layers = instruction_sets()[name]["layers"]
        self.formats = formats_of(name)
        self.is_rdna = "rdna" in layers
        self.names: dict[str, dict[str, int]] = defaultdict(dict)  # hwreg, sendmsg, format, instid, version
        self.old_names: dict[str, str] = {}  # to today's mnemonic
        self.rows: dict[tuple[str, int], _Row] = {}
        self._rows_named: dict[str, list[_Row]] = defaultdict(list)
        self._forms: dict[_Row, Form] = {}
        self._candidates: dict[int, list[Format]] = {}
        files = isa.read("encodings/operands")["files"]
        self.files = {file: range(at, at + n) for layer in layers for file, (at, n) in files.get(layer, {}).items()}
        self._read(isa.text(f"encodings/{layers[-1]}.txt"), name)

    @property
    def mnemonics(self) -> list[str]:
        return list(self._rows_named)

    def forms(self, mnemonic: str) -> list[Form]:
        """The shortest first. It is empty if the target has no such instruction."""
        forms = map(self._form, self._rows_named.get(mnemonic, ()))
        return sorted(forms, key=lambda form: (bool(form.format.extension), form.format.size))

    def form_in(self, format: Format, word: int) -> Form | None:
        row = self.rows.get((format.name, format.opcode.get(word)))
        return row and self._form(row)

    def form_of(self, word: int) -> Form | None:
        """Of a dual issue, the first half."""
        top = word & 0xFF80_0000
        if top not in self._candidates:
            self._candidates[top] = [
                format for format in self.formats.values() if not (top ^ format.patterns[0]) & format.mask & 0xFF80_0000
            ]
        for format in self._candidates[top]:
            if word & format.mask in format.patterns and (form := self.form_in(format, word)):
                return form
        return None

    def _read(self, table: str, name: str) -> None:
        heading = first = ""
        for line in table.splitlines():
            if not line.startswith(" "):
                heading, first = line, line.partition(";")[0].partition(" ")[0]
                continue
            sets, _, entries = line.rpartition(":")
            if sets and name not in sets.split():
                continue
            for entry in entries.split():
                key, _, value = entry.partition("=")
                if heading == "names old":
                    self.old_names[key] = value
                elif first == "names":
                    self.names[heading.split()[1]][key] = int(value)
                else:
                    row = self.rows[first, int(value)] = _Row(first, int(value), key, heading)
                    self._rows_named[key].append(row)

    def _form(self, row: _Row) -> Form:
        if row not in self._forms:
            format = self.formats[row.format]
            self._forms[row] = Form(format, row.opcode, row.mnemonic, *_signature(format, row.heading))
        return self._forms[row]


@cache
def _signature(format: Format, heading: str) -> tuple[str, tuple[Slot, ...], tuple[Modifier, ...], int]:
    name, operands, rest = (part.strip() for part in heading.split(";"))
    slots = tuple(_slot(format, *text.split()) for text in operands.split(",") if text)
    modifiers = tuple(_modifier(format, text) for text in rest.split() if not text.startswith("0x"))
    fixed = sum(int(text, 16) for text in rest.split() if text.startswith("0x"))
    return name.partition(" ")[2], slots, modifiers, fixed


def _slot(format: Format, name: str, type: str, accepts: str, *flags: str) -> Slot:
    role, place = name.partition("@")[0], name.rpartition("@")[2]
    type, _, element = type.partition("/")
    fields = {flag: format.flags[f"{place}.{'half' if flag == 'true16' else flag}"] for flag in flags}
    types = type.partition("|")[0], type.rpartition("|")[2]
    return Slot(role, place, format.operands.get(place), types, element, accepts, fields)


def _modifier(format: Format, text: str) -> Modifier:
    match = re.fullmatch(r"([\w.]+)(?:\[(.*)\])?(?:=(\d+))?(!)?", text)
    assert match
    key, bits, default, required = match.groups()
    name = key.partition(".")[0]
    entries = tuple(None if bit == "-" else int(bit) for bit in bits or "")
    mask = sum(1 << bit for bit in entries if bit is not None) or -1
    is_list = name != "index_key"
    default = int(default or modifier_default(name))
    return Modifier(name, format.modifiers[key], default, entries if is_list else (), mask, bool(required))


def encodings_of(target: Target) -> Encodings:
    return _encodings(target.name)


@cache
def _encodings(target: str) -> Encodings:
    name = next(name for name, entry in instruction_sets().items() if target in entry["targets"])
    return Encodings(name) if name == target else _encodings(name)
