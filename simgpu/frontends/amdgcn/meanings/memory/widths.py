"""How much a load or a store moves, by the end of its mnemonic, and which part of a register that is."""

from dataclasses import replace
from typing import NamedTuple

from simgpu.fidelity import Level
from simgpu.frontends.amdgcn.instruction import Operand
from simgpu.frontends.amdgcn.lifter import Lifter
from simgpu.frontends.amdgcn.memories import Memories
from simgpu.frontends.amdgcn.values import WORD, words
from simgpu.program import indices
from simgpu.program.ssa import Value
from simgpu.program.types import I16, I32, IntegerType, Type


class Width(NamedTuple):
    bits: int
    is_signed: bool = False
    half: int | None = None  # of the register, for `d16`

    @property
    def type(self) -> Type:
        """64 bits are one integer, which may be a pointer."""
        return IntegerType(self.bits) if self.bits <= 2 * WORD else words(self.bits // WORD)

    def take(self, build: Lifter, data: Operand) -> Value:
        """What a store stores."""
        if self.bits >= WORD:
            return build.read(data, self.type)
        return build.part(build.read(data, I32), I16.width * (self.half or data.half or 0), self.type)

    def give(self, build: Lifter, destination: Operand, loaded: Value) -> None:
        """Puts what a load has loaded in its place."""
        if self.half is None:
            return build.write(destination, loaded if self.bits >= WORD else self._extended(build, loaded, I32))
        halves = [build.constant(0, I16)] * 2
        halves[self.half] = self._extended(build, loaded, I16)
        if build.state(Memories).keeps_other_half:
            return build.write(replace(destination, half=self.half), halves[self.half])
        build.inexact(Level.ASSUMED)  # that ECC zeroes the other half
        build.write(destination, build.concatenate(halves, I32))

    def _extended(self, build: Lifter, loaded: Value, type: IntegerType) -> Value:
        return indices.resize(build, loaded, type, is_signed=self.is_signed)


_WHOLE = {
    name: Width(WORD * count)
    for count in (1, 2, 3, 4, 8, 16)
    for name in (f"dwordx{count}".removesuffix("x1"), f"b{WORD * count}")
}
_NARROW = {
    **dict.fromkeys(("ubyte", "u8"), Width(8)),
    **dict.fromkeys(("sbyte", "i8"), Width(8, is_signed=True)),
    **dict.fromkeys(("ushort", "u16"), Width(16)),
    **dict.fromkeys(("sshort", "i16"), Width(16, is_signed=True)),
}
_STORED = {**dict.fromkeys(("byte", "b8"), Width(8)), **dict.fromkeys(("short", "b16"), Width(16))}


def _in_a_half(widths: dict[str, Width]) -> dict[str, Width]:
    """gfx9 puts `d16` last; later targets put it first, but for LDS."""
    return {
        spelling: width._replace(half=half)
        for name, width in widths.items()
        for half, d16 in enumerate(("d16", "d16_hi"))
        for spelling in (f"{name}_{d16}", f"{d16}_{name}")
    }


LOADS = _WHOLE | _NARROW | _in_a_half(_NARROW | _STORED)
STORES = _WHOLE | _STORED | _in_a_half(_STORED)
