"""A `.s` file as a module."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from simgpu.errors import InputError
from simgpu.frontends.amdgcn import descriptor
from simgpu.frontends.amdgcn.assembly.assembler import Assembler
from simgpu.frontends.amdgcn.assembly.lines import Line, lines_in
from simgpu.frontends.amdgcn.assembly.sections import Place, Section
from simgpu.frontends.amdgcn.assembly.symbols import Expression, Value, evaluated
from simgpu.frontends.amdgcn.decoder import LONGEST, decode
from simgpu.frontends.amdgcn.instruction import Instruction
from simgpu.frontends.amdgcn.metadata import kernel_of
from simgpu.frontends.amdgcn.module import IMAGE_BASE, Kernel, Located, Module, Symbol
from simgpu.frontends.amdgcn.processors import not_for, only_target, processor_in, runs_on, target_for
from simgpu.frontends.source import Source
from simgpu.machine.targets import Target

_BUNDLED = re.compile(r"(?m)^(?=[#;/]++ __CLANG_OFFLOAD_BUNDLE____START__ )")
_STATED_TARGET = re.compile(r"\s*+(?:\.amdgcn_target\s|amdhsa\.target:)(.*)")


class AssemblyFile(Module):
    def __init__(self, source: Source, target: Target | None = None) -> None:
        lines = lines_in(_unbundled(source.text, target))
        folder = Path(source.name).parent if source.name and os.path.isfile(source.name) else None
        assembler = Assembler(lines, target or _stated_target(lines), folder)
        assembler.run()
        self._code = assembler.sections.code
        self._label_lines = assembler.label_lines
        self._idents = assembler.idents
        self._decoded: dict[tuple[bytes, int], Instruction] = {}
        segments, symbols = assembler.sections.segments(), dict(_symbols(assembler))
        super().__init__(source, assembler.target, assembler.features, assembler.version, segments, symbols, {})
        names = [name.removesuffix(".kd") for name in symbols if name.endswith(".kd")]
        self.kernels = {name: self._kernel(name, assembler) for name in names}

    @property
    def producers(self) -> str:
        return " ".join(self._idents)

    def instruction_at(self, address: int, wave: int) -> Located:
        section, offset = self._place_of(address)
        origin, end = section.origin_at(offset)
        if origin.waves and wave not in origin.waves:
            cause = f"line {origin.line} is written for waves of {origin.waves[0]}, and the kernel's have {wave} lanes"
            raise InputError(f"{cause} (.amdhsa_wavefront_size32)", origin.line)
        end = end if origin.waves and offset == origin.offset else len(section.data)  # data may spell an instruction
        key = bytes(section.data[offset : min(end, offset + LONGEST)]), wave
        if key not in self._decoded:
            try:
                self._decoded[key] = decode(key[0], self.target, wave)
            except InputError as error:
                raise InputError(error.cause, origin.line) from None
        return Located(self._decoded[key], origin.line)

    def lines_of(self, kernel: Kernel) -> range:
        section, start = self._place_of(kernel.entry)
        functions = [each for each in self.symbols.values() if each.is_function and each.address >= kernel.entry]
        ends = [each.address + each.size if each.address == kernel.entry else each.address for each in functions]
        size = min([len(section.data), *(end - kernel.entry for end in ends if end > kernel.entry)])
        lines = [origin.line for origin in section.origins if start <= origin.offset < start + size]
        first = self._label_lines.get(kernel.name, section.origin_at(start)[0].line)
        return range(first, max([first, *lines]) + 1)

    def _place_of(self, address: int) -> tuple[Section, int]:
        for section in self._code:
            offset = address - Place(section, 0).address
            if 0 <= offset < len(section.data):
                return section, offset
            if offset == len(section.data) and not any(other.address == address for other in self._code):
                raise InputError("the code ends here without an s_endpgm", section.origins[-1].line)
        raise InputError(f"there is no instruction at {address - IMAGE_BASE:#x}")

    def _kernel(self, name: str, assembler: Assembler) -> Kernel:
        address = self.symbols[f"{name}.kd"].address
        found = descriptor.Descriptor.unpack(self.read(address, descriptor.SIZE))
        try:
            return kernel_of(name, address + found.entry_offset, found, assembler.entries.get(name))
        except InputError as error:
            raise InputError(error.cause, assembler.entries_line) from None


def _unbundled(text: str, target: Target | None) -> str:
    """`clang -S` writes the code of several targets, and the host's, to one file. Lines keep their numbers."""
    parts = _BUNDLED.split(text) if "__CLANG_OFFLOAD_BUNDLE__" in text else []
    names = [part.partition("\n")[0] for part in parts]
    processors = {index: processor_in(name) for index, name in enumerate(names) if index and "gfx" in name}
    if not processors:
        return text
    target = target or only_target(list(dict.fromkeys(processors.values())))
    for index, processor in processors.items():
        if target.name in runs_on(processor):
            return "\n" * sum(part.count("\n") for part in parts[:index]) + parts[index]
    raise not_for(target, list(processors.values()))


def _stated_target(lines: Sequence[Line]) -> Target:
    for line in lines:
        if found := _STATED_TARGET.match(line.text):
            try:
                return target_for(processor_in(found[1]), None)
            except InputError as error:
                raise InputError(error.cause, line.number) from None
    raise InputError("it is machine code with no .amdgcn_target, so name one with --target, or target= in Python")


def _symbols(assembler: Assembler) -> Iterator[tuple[str, Symbol]]:
    """Those that a code object would list."""
    for name, symbol in assembler.symbols.named.items():
        place = None if name.startswith(".L") or name[:1].isdigit() else _value_if_any(symbol)
        if isinstance(place, Place) and place.section.address is not None:
            size = _value_if_any(assembler.sizes.get(name, 0))
            yield name, Symbol(place.address, max(size, 0) if isinstance(size, int) else 0, name in assembler.functions)


def _value_if_any(expression: Expression) -> Value | None:
    """One that no instruction or data uses need not have any."""
    with suppress(InputError):
        return evaluated(expression)
    return None
