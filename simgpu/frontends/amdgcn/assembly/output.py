"""What a file has been assembled to so far, and what must wait until all of it is read."""

from collections.abc import Callable
from typing import NamedTuple

from simgpu.errors import InputError
from simgpu.frontends.amdgcn.assembly.expressions import Reference, Relocation
from simgpu.frontends.amdgcn.assembly.predefined import predefined_symbols
from simgpu.frontends.amdgcn.assembly.sections import Place, Sections
from simgpu.frontends.amdgcn.assembly.symbols import Expression, address_of, evaluated
from simgpu.machine.targets import Target

_SLOT = 8  # bytes


class _Fixup(NamedTuple):
    place: Place
    line: int
    contents: Callable[[Place], bytes]


class Output:
    def __init__(self, target: Target) -> None:
        self.target = target
        self.line = 0  # of the statement that is being assembled
        self.sections = sections = Sections()
        self.symbols = predefined_symbols(target, lambda: sections.here)
        self._fixups: list[_Fixup] = []

    def emit(self, data: bytes, *, times: int = 1, waves: tuple[int, ...] = ()) -> None:
        self.sections.emit(data, self.line, times=times, waves=waves)

    def later(self, contents: Callable[[Place], bytes], offset: int = 0) -> None:
        """Overwrites what is emitted next, from `offset` on, once every address is known."""
        here = self.sections.here
        self._fixups.append(_Fixup(Place(here.section, here.offset + offset), self.line, contents))

    def refer(self, reference: Reference, size: int, offset: int = 0, *, is_operand: bool = False) -> None:
        """As in LLVM, a bare label is its address in data, and in an operand its distance from the literal."""
        expression, relocation = reference
        slot = self._slot_for(relocation) if relocation and relocation.to_slot else None

        def contents(place: Place) -> bytes:
            value = evaluated(expression)
            if not relocation:
                is_distance = is_operand and isinstance(value, Place)
                return packed(address_of(value) - place.address * is_distance, size)
            address = address_of(value) + (slot.address - address_of(evaluated(relocation.symbol)) if slot else 0)
            address -= place.address * relocation.is_relative
            return ((address >> relocation.shift) % 256**size).to_bytes(size, "little")

        self.later(contents, offset)

    def branch_to(self, label: Expression) -> None:
        def distance(place: Place) -> bytes:
            value = evaluated(label)
            if not isinstance(value, Place):
                return packed(value, 2)
            dwords, rest = divmod(value.address - place.address - 4, 4)
            if rest or not -(2**15) <= dwords < 2**15:
                raise InputError("a branch reaches only whole dwords, within 128 KiB of itself")
            return packed(dwords, 2)

        self.later(distance)

    def finish(self) -> None:
        self.sections.lay_out()
        for place, line, contents in self._fixups:
            try:
                data = contents(place)
            except InputError as error:
                raise InputError(error.cause, error.line or line) from None
            place.section.data[place.offset : place.offset + len(data)] = data

    def _slot_for(self, relocation: Relocation) -> Place:
        sections, section = self.sections, self.sections.current
        sections.current = sections.named(".got", "a")
        sections.current.alignment = _SLOT
        slot = sections.here
        self.refer(Reference(relocation.symbol), _SLOT)
        self.emit(bytes(_SLOT))
        sections.current = section
        return slot


def packed(value: int, size: int) -> bytes:
    """It may be signed or unsigned."""
    if not -(256**size) // 2 <= value < 256**size:
        raise InputError(f"{value:#x} does not fit in {8 * size} bits")
    return (value % 256**size).to_bytes(size, "little")
