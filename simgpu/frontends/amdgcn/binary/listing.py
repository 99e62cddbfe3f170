"""A code object as `llvm-objdump -d` lists it. Any line can be numbered, or printed, without decoding the others."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import numpy as np

from simgpu.errors import InputError
from simgpu.frontends.amdgcn.binary.boundaries import line_starts
from simgpu.frontends.amdgcn.binary.image import ElfSymbol
from simgpu.frontends.amdgcn.decoder import decode
from simgpu.frontends.amdgcn.instruction import Immediate, Instruction
from simgpu.frontends.amdgcn.printer import text_of
from simgpu.frontends.source import Source
from simgpu.machine.encodings import encodings_of
from simgpu.machine.targets import Target
from simgpu.numerics.dtypes import Array
from simgpu.positions import Frames

_COMMENT_COLUMN = 59


class SectionListing:
    """A section of code. Its lines count from 0: two of heading, two for each label, one for each instruction."""

    def __init__(
        self,
        name: str,
        address: int,
        code: bytes,
        symbols: Sequence[ElfSymbol],
        target: Target,
        wave_at: Callable[[int], int],
        frames_at: Callable[[int], Frames],
    ) -> None:
        self._frames_at = frames_at
        self.addresses = range(address, address + len(code) // 4 * 4)
        self._name, self._code, self._target, self._wave_at = name, code, target, wave_at
        inside = sorted((each for each in symbols if each.address in self.addresses[::4]), key=lambda each: each.name)
        self._labels = {address: name} | {each.address: each.name for each in inside}
        self._label_addresses = sorted(self._labels)
        self._branch_labels = {each.address: each.name for each in reversed(inside) if each.is_label}

    @cached_property
    def _starts(self) -> Array:
        """The address of each instruction."""
        words = np.frombuffer(self._code, "<u4", len(self.addresses) // 4)
        labels = (np.array(self._label_addresses) - self.addresses.start) // 4
        return self.addresses.start + 4 * line_starts(words, labels, encodings_of(self._target))

    def __len__(self) -> int:
        return 2 + 2 * len(self._labels) + len(self._starts)

    def line_of(self, address: int) -> int:
        return 1 + 2 * bisect_right(self._label_addresses, address) + int(self._starts.searchsorted(address, "right"))

    @cached_property
    def _label_lines(self) -> list[int]:
        """That of the blank line before each."""
        return (2 + 2 * np.arange(len(self._labels)) + self._starts.searchsorted(self._label_addresses)).tolist()

    def line(self, number: int) -> str:
        if number < 2:
            return ("", f"Disassembly of section {self._name}:")[number]
        label = bisect_right(self._label_lines, number) - 1
        if number - self._label_lines[label] < 2:
            address = self._label_addresses[label]
            return ("", f"{address:016x} <{self._labels[address]}>:")[number - self._label_lines[label]]
        index = number - 4 - 2 * label
        start, end = [*self._starts[index : index + 2].tolist(), self.addresses.stop][:2]
        return self._instruction(start, self._code[start - self.addresses.start : end - self.addresses.start])

    def frames_at(self, number: int) -> Frames:
        """A label has those of the instruction after it."""
        label = max(bisect_right(self._label_lines, number) - 1, 0)
        index = max(number, self._label_lines[label] + 2) - 4 - 2 * label
        return self._frames_at(int(self._starts[index]))

    def _instruction(self, address: int, code: bytes) -> str:
        if len(code) >= 8 and not code.strip(b"\0"):
            return "\t\t..."
        words = np.frombuffer(code, "<u4").tolist()
        try:
            instruction = decode(code, self._target, self._wave_at(address))
            text, note = self._with_branch_target(text_of(instruction, self._target), instruction, address)
        except InputError:
            text, note = ".long " + ", ".join(f"{word:#010x}" for word in words), ""
        return f"\t{text:<{_COMMENT_COLUMN}}// {address:012X}: {' '.join(f'{word:08X}' for word in words)}{note}"

    def _with_branch_target(self, text: str, instruction: Instruction, address: int) -> tuple[str, str]:
        distance = instruction.operand("simm16")
        if not isinstance(distance, Immediate) or distance.type != "branch":
            return text, ""
        target = instruction.branch_target(address)
        if target in self._branch_labels:
            return f"{text.rpartition(' ')[0]} {self._branch_labels[target]}", ""
        if instruction.family != "SOPP" or target < self.addresses.start:
            return text, ""
        label = self._label_addresses[bisect_right(self._label_addresses, target) - 1]
        return text, f" <{self._labels[label]}{f'+{target - label:#x}' if target > label else ''}>"


class Listing(Source):
    """All the code that a file has for one target. `line` and `lines` leave out addresses and encodings."""

    def __init__(self, name: str | None, sections: Callable[[], Iterator[SectionListing]]) -> None:
        object.__setattr__(self, "name", name)
        vars(self).update(_sections=sections)

    __eq__, __hash__, __repr__ = object.__eq__, object.__hash__, object.__repr__  # which would all decode it

    @cached_property
    def text(self) -> str:
        return "\n".join(self.printed()) + "\n"

    def line(self, number: int) -> str:
        return "".join(self.lines(range(number, number + 1))).strip()

    def lines(self, numbers: range) -> list[str]:
        return [line.partition("// ")[0].rstrip() for line in self.printed(numbers)]

    def frames_at(self, line: int) -> Frames:
        for section, first in self._placed():
            if first <= line < first + len(section):
                return section.frames_at(line - first)
        return ()

    def printed(self, numbers: range = range(1, 2**62)) -> Iterator[str]:
        heading = ("", f"{self.name or '<bytes>'}:\tfile format elf64-amdgpu")
        yield from (line for number, line in enumerate(heading, 1) if number in numbers)
        for section, first in self._placed():
            yield from map(section.line, range(max(numbers.start - first, 0), min(numbers.stop - first, len(section))))
            if first + len(section) >= numbers.stop:
                return

    def first_lines(self, sections: Sequence[SectionListing]) -> dict[SectionListing, int]:
        """Of these sections and all before them."""
        firsts = {}
        for section, first in self._placed():
            firsts[section] = first
            if section is sections[-1]:
                break
        return firsts

    def _placed(self) -> Iterator[tuple[SectionListing, int]]:
        first = 3
        for section in vars(self)["_sections"]():
            yield section, first
            first += len(section)
