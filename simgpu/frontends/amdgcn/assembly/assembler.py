"""Carries out a file's statements: labels, assignments, directives and instructions."""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from pathlib import Path

from simgpu.errors import InputError
from simgpu.frontends.amdgcn import descriptor
from simgpu.frontends.amdgcn.assembly import data
from simgpu.frontends.amdgcn.assembly.descriptors import PREFIX, KernelBlock
from simgpu.frontends.amdgcn.assembly.expansion import Expansion, first_word
from simgpu.frontends.amdgcn.assembly.expressions import Reader
from simgpu.frontends.amdgcn.assembly.includes import included_bytes
from simgpu.frontends.amdgcn.assembly.lines import Line
from simgpu.frontends.amdgcn.assembly.metadata import document_in
from simgpu.frontends.amdgcn.assembly.output import Output
from simgpu.frontends.amdgcn.assembly.parser import Encoded, encode
from simgpu.frontends.amdgcn.assembly.predefined import NEXT_SGPR, NEXT_VGPR
from simgpu.frontends.amdgcn.assembly.sections import MAX_BYTES, Place, Section
from simgpu.frontends.amdgcn.assembly.symbols import Expression, evaluated
from simgpu.frontends.amdgcn.assembly.tokens import NAME, STRING
from simgpu.frontends.amdgcn.metadata import Entry, kernel_entries
from simgpu.frontends.amdgcn.processors import processor_in, target_for
from simgpu.machine.targets import Target

_LABEL = re.compile(rf"\s*+({NAME}|[0-9]++|{STRING})\s*+:")
_SECTION = re.compile(rf"({STRING}|[^\s,]++)\s*+(?:,\s*+(?:\"(\w*+)\"|(#[^\"]*+)))?")
# What says only how to link or debug the code.
_IGNORED = {
    *(".globl", ".global", ".protected", ".hidden", ".internal", ".weak", ".local", ".extern", ".symver"),
    *(".file", ".loc", ".loc_label", ".line", ".addrsig", ".addrsig_sym", ".cg_profile", ".lto_discard"),
    *(".warning", ".print", ".list", ".nolist", ".amdgpu_resource_usage"),
}
_DEBUG_DATA = (".uleb128", ".sleb128", ".base64", ".reloc")
_OLD = (".amd_kernel_code_t", ".amdgpu_hsa_kernel", ".hsa_code_object_version", ".hsa_code_object_isa", ".hsatext")
_WORD_FLAGS = {"#alloc": "a", "#write": "w", "#execinstr": "x"}


class Assembler(Output):
    def __init__(self, lines: Iterable[Line], target: Target, folder: Path | None) -> None:
        super().__init__(target)
        self.features: dict[str, bool] = {}
        self.version = 6  # of the code object
        self.functions: set[str] = set()
        self.sizes: dict[str, Expression] = {}
        self.label_lines: dict[str, int] = {}
        self.entries: dict[str, Entry] = {}  # of the metadata
        self.entries_line = 0
        self.idents: list[str] = []
        self._included = lru_cache(maxsize=4)(partial(included_bytes, folder=folder))
        self._expansion = Expansion(lines, self.symbols, folder)
        self._block: KernelBlock | None = None
        self._pushed: list[tuple[Section, Section]] = []
        self._encoded: dict[str, Encoded] = {}  # by text, if that uses no symbol
        self._waves = set(target.wave_sizes)  # that every instruction is written for
        self._directives: dict[str, Callable[[Reader], object]] = {
            **{name: partial(read, self) for name, read in data.DATA.items()},
            **dict.fromkeys((".set", ".equ"), self._set),
            **dict.fromkeys((".comm", ".lcomm"), self._common),
            ".equiv": partial(self._set, once=True),
            ".ident": lambda reader: self.idents.append(reader.string().decode(errors="replace")),
            ".incbin": self._incbin,
            ".type": self._type,
            ".size": self._size,
            ".amdgcn_target": self._target,
            ".amdhsa_code_object_version": self._version,
            ".amdhsa_kernel": self._kernel,
            ".amdgpu_metadata": self._metadata,
        }

    def run(self) -> None:
        try:
            for line in self._expansion:
                self.line = line.number
                self._statement(line.text)
        except InputError as error:
            raise (error if error.line else self._expansion.located(error)) from None
        if self._block:
            raise InputError("this has no .end_amdhsa_kernel", self._block.line)
        self.finish()

    def _statement(self, text: str) -> None:
        at = 0
        while ":" in text and (label := _LABEL.match(text, at)):
            self._label(label[1].strip('"'))
            at = label.end()
        word, rest = first_word(text := text[at:])
        if not word and not rest:
            return
        if word and rest.startswith("=") and not rest.startswith("=="):
            self._directive(".set", f"{word}, {rest[1:]}")
        elif self._expansion.expand(word, rest):
            return
        elif word.startswith("."):
            self._directive(word.lower(), rest)
        else:
            self._instruction(text)

    def _label(self, name: str) -> None:
        self.symbols.define(name, self.sections.here, is_label=True)
        self.label_lines[name] = self.line

    def _instruction(self, text: str) -> None:
        encoded = self._encoded.get(text)
        if encoded is None:
            uses = self.symbols.uses
            encoded = encode(text, self.target, self.symbols, self.target.wave_sizes)
            self._waves.intersection_update(encoded.waves)
            if uses == self.symbols.uses:
                self._encoded[text] = encoded
        if self._block or "x" not in self.sections.current.flags:
            where = ".amdhsa_kernel" if self._block else f"{self.sections.current.name[:40]}; put .text before it"
            raise InputError(f"an instruction cannot be in {where}")
        if encoded.literal:
            self.refer(encoded.literal, 4, len(encoded.code) - 4, is_operand=True)
        if encoded.branch:
            self.branch_to(encoded.branch.expression)
        self.emit(encoded.code, waves=encoded.waves)
        for name, end in ((NEXT_VGPR, encoded.next_vgpr), (NEXT_SGPR, encoded.next_sgpr)):
            if isinstance(value := self.symbols.named[name].value, int) and value < end:
                self.symbols.define(name, end)

    def _directive(self, name: str, text: str) -> None:
        if name in _IGNORED or name.startswith(".cfi_") or self._switch_section(name, text):
            return
        if "a" not in self.sections.current.flags and (name in data.DATA or name in _DEBUG_DATA):
            return
        reader = Reader(text, self.symbols)
        if self._block and name == ".end_amdhsa_kernel":
            self._end_kernel(self._block)
        elif self._block and name.startswith(PREFIX):
            self._block.give(name, reader.expression(), self.line)
        elif name in self._directives:
            self._directives[name](reader)
        elif name in (".error", ".err", ".abort"):
            raise InputError(f"it stops at its own {name} {text[:200]!r}")
        elif name in _OLD:
            raise InputError(f"{name} is of code object version 2, and versions 4 to 6 are read: use .amdhsa_kernel")
        else:
            cause = "belongs inside .amdhsa_kernel" if name.startswith(PREFIX) else "is no directive that is read"
            raise InputError(f"{name[:80]} {cause}")
        reader.end()

    def _switch_section(self, name: str, text: str) -> bool:
        sections = self.sections
        if name in (".text", ".data", ".bss", ".rodata") and text in ("", "0"):
            sections.switch_to(sections.named(name))
        elif name in (".section", ".pushsection") and (found := _SECTION.match(text)):
            self._pushed += [(sections.previous, sections.current)] * (name == ".pushsection")
            flags = found[2] or "".join(flag for word, flag in _WORD_FLAGS.items() if word in (found[3] or ""))
            sections.switch_to(sections.named(found[1].strip('"'), flags))
        elif name == ".popsection" and self._pushed:
            sections.previous, sections.current = self._pushed.pop()
        elif name == ".previous":
            sections.switch_to(sections.previous)
        else:
            return False
        return True

    def _set(self, reader: Reader, *, once: bool = False) -> None:
        name = reader.name()
        if name == "." or (once and self.symbols.is_defined(name)):
            raise InputError("use .org to move within a section" if name == "." else f"{name[:200]} is already defined")
        reader.expect(",")
        self.symbols.define(name, reader.expression())

    def _common(self, reader: Reader) -> None:
        name, section = reader.name(), self.sections.current
        reader.expect(",")
        size = reader.bounded("a size", 0, MAX_BYTES)
        self.sections.current = self.sections.named(".bss")
        data.align(self, data.read_power(reader) if reader.accept(",") else 1)
        self._label(name)
        self.emit(b"\0", times=size)
        self.sizes[name], self.sections.current = size, section

    def _incbin(self, reader: Reader) -> None:
        contents = self._included(reader.string().decode(errors="replace"))
        start = reader.bounded("the start", 0, len(contents)) if reader.accept(",") and reader.next != "," else 0
        size = reader.bounded("a size", 0, MAX_BYTES) if reader.accept(",") else len(contents)
        self.emit(contents[start : start + size])

    def _type(self, reader: Reader) -> None:
        name = reader.name()
        while reader.next:
            if reader.take().strip('"') in ("function", "STT_FUNC"):
                self.functions.add(name)

    def _size(self, reader: Reader) -> None:
        name = reader.name()
        reader.expect(",")
        self.sizes[name] = reader.expression()

    def _target(self, reader: Reader) -> None:
        text = reader.string().decode(errors="replace")
        target_for(processor_in(text), self.target)
        self.features |= {name: sign == "+" for name, sign in re.findall(r":(xnack|sramecc)([-+])", text)}

    def _version(self, reader: Reader) -> None:
        self.version = reader.bounded("the version of the code object", 4, 6)

    def _kernel(self, reader: Reader) -> None:
        self._block = KernelBlock(reader.name(), self.target, self.line)
        self.functions.add(self._block.name)

    def _end_kernel(self, block: KernelBlock) -> None:
        entry, self._block, self.line = self.symbols.use(block.name), None, block.line

        def contents(place: Place) -> bytes:
            xnack = self.target.major == 9 and self.features.get("xnack", True)
            start = evaluated(entry)
            if not isinstance(start, Place) or "x" not in start.section.flags:
                raise InputError(f"{block.name[:200]} is not a label of code")
            return block.descriptor(start.address - place.address, self._default_wave(block), xnack).pack()

        if "a" not in self.sections.current.flags:
            raise InputError("a kernel descriptor belongs in .rodata", block.line)
        self._label(f"{block.name}.kd")
        self.later(contents)
        self.emit(bytes(descriptor.SIZE))

    def _default_wave(self, block: KernelBlock) -> int:
        """LLVM takes it from an option. Here the metadata says, or else the instructions do."""
        stated = self.entries.get(block.name, {}).get(".wavefront_size")
        return stated if stated in self.target.wave_sizes else min(self._waves, default=self.target.default_wave)

    def _metadata(self, reader: Reader) -> None:
        self.entries |= kernel_entries(document_in(self._expansion.block((), (".end_amdgpu_metadata",))))
        self.entries_line = self.line
