"""The formats of machine instructions: where each keeps its fields. An instruction's bits are one integer, a word."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache, reduce
from typing import Any

from simgpu.machine import isa


class Field:
    """Some bits of a word, as `isa/encodings/formats.toml` spells them."""

    def __init__(self, spelling: str) -> None:
        places, _, reading = spelling.partition(" ")
        self.signed = reading == "signed"
        self.scale = int(reading[1:]) if reading.startswith("*") else 1
        self._bias = int(reading) if reading.startswith("-") else 0
        self.pieces: list[tuple[int, int]] = []  # the lowest bit and the width of each, high piece first
        self.mask = self._inverted = 0
        for piece in filter(None, places.split(",")):
            high, _, low = piece.lstrip("~").partition(":")
            start = int(low or high)
            self.pieces.append((start, int(high) + 1 - start))
            mask = (2 << int(high)) - (1 << start)
            self.mask |= mask
            self._inverted |= mask if piece.startswith("~") else 0
        self.width = self.mask.bit_count()

    def get(self, word: int) -> int:
        word ^= self._inverted
        value = 0
        for low, width in self.pieces:
            value = value << width | word >> low & (1 << width) - 1
        if self.signed:
            value -= value >> self.width - 1 << self.width
        return value * self.scale + self._bias

    def put(self, word: int, value: int) -> int:
        """The value fits if `get` gives it back."""
        value, bits = (value - self._bias) // self.scale, 0
        for low, width in reversed(self.pieces):
            bits |= (value & (1 << width) - 1) << low
            value >>= width
        return word & ~self.mask | bits ^ self._inverted


@dataclass(frozen=True, eq=False)
class Format:
    name: str  # `VOP3`, `VOP2+dpp`, `VOPD.second`
    family: str
    extension: str  # sdwa, dpp, dpp8 or nothing
    size: int  # in bytes, without a literal
    mask: int
    patterns: tuple[int, ...]  # a word is of this format if its bits under `mask` are one of these
    opcode: Field
    operands: Mapping[str, Field]
    flags: Mapping[str, Field]
    modifiers: Mapping[str, Field]


def instruction_sets() -> Mapping[str, Mapping[str, list[str]]]:
    """Each is named after one of its targets."""
    return isa.read("encodings/formats")["sets"]


def modifier_default(name: str) -> int:
    return isa.read("encodings/formats")["defaults"].get(name, 0)


@cache
def formats_of(instruction_set: str) -> Mapping[str, Format]:
    """Where two match a word, the first is meant."""
    file = isa.read("encodings/formats")
    entries = reduce(_merged, (file[layer] for layer in instruction_sets()[instruction_set]["layers"]))
    formats = [each for name in entries if name[0].isupper() for each in _with_extensions(name, entries)]
    return {each.name: each for each in sorted(formats, key=lambda each: -each.mask.bit_count())}


def _with_extensions(name: str, entries: Mapping[str, Any]) -> Iterator[Format]:
    def whole(name: str) -> dict[str, Any]:
        return _merged(entries.get(entries[name].get("like"), {}), entries[name])

    entry = whole(name)
    match = [(_field(spelling), value) for spelling, value in entry["match"].items()]
    mask, pattern = sum(field.mask for field, _ in match), sum(field.put(0, value) for field, value in match)
    yield _format(name, "", entry, mask, (pattern,))
    for extension in entry.get("extensions", ()):
        source, kind = _field(entry["operands"]["src0"]), extension.partition(".")[0]
        extended = _merged(entry, whole(extension))
        patterns = tuple(source.put(pattern, mark) for mark in extended["marks"])
        yield _format(f"{name}+{kind}", kind, extended, mask | source.mask, patterns)


def _format(name: str, extension: str, entry: Mapping[str, Any], mask: int, patterns: tuple[int, ...]) -> Format:
    operands, flags, modifiers = (
        {key: _field(spelling) for key, spelling in entry.get(group, {}).items()}
        for group in ("operands", "flags", "modifiers")
    )
    family, opcode = name.partition("+")[0].partition(".")[0], _field(entry.get("opcode", ""))
    return Format(name, family, extension, entry["size"], mask, patterns, opcode, operands, flags, modifiers)


_field = cache(Field)


def _merged(earlier: Mapping[str, Any], later: Mapping[str, Any]) -> dict[str, Any]:
    return dict(earlier) | {
        key: _merged(earlier.get(key, {}), value) if isinstance(value, dict) else value for key, value in later.items()
    }
