"""The data formats of buffers: those of whole integers and floats. The others are for graphics."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from simgpu.errors import InputError
from simgpu.fidelity import Level
from simgpu.machine.encodings import encodings_of
from simgpu.program import indices
from simgpu.program.builder import Builder
from simgpu.program.opcodes import Opcode
from simgpu.program.ssa import Value
from simgpu.program.types import F16, F32, FloatType, IntegerType, VectorType

_ZERO, _ONE, _FIRST_COMPONENT = 0, 1, 4  # what a descriptor can select for each register


class Format(NamedTuple):
    components: int
    bits: int  # in each
    kind: str
    selected: Sequence[int]

    @property
    def type(self) -> VectorType:
        """Of an element in memory."""
        return VectorType((self.components,), IntegerType(self.bits))

    @property
    def size(self) -> int:
        return self.components * self.bits // 8

    def results(self, build: Builder, loaded: Value, count: int, bits: int) -> list[Value]:
        """What a load gives of an element, as `count` integers of that many bits."""
        if self.bits > bits:
            raise InputError("narrowing 32 bits to 16 is not modelled")
        return [self._result(build, loaded, selector, IntegerType(bits)) for selector in self.selected[:count]]

    def require_plain_store(self, count: int, bits: int) -> None:
        in_order = list(self.selected[:count]) == list(range(_FIRST_COMPONENT, _FIRST_COMPONENT + count))
        if (count, bits) != (self.components, self.bits) or not in_order:
            raise InputError("a store that converts, reorders or leaves out components is not modelled")

    def _result(self, build: Builder, loaded: Value, selector: int, type: IntegerType) -> Value:
        place = selector - _FIRST_COMPONENT
        if not 0 <= place < self.components:
            number = int(selector == _ONE or place == 3)
            own = FloatType(f"f{type.width}") if self.kind == "FLOAT" else type
            return build.repack(build.constant(number, own), type)
        component = build.move(Opcode.EXTRACT, loaded, type=loaded.element, immediate=(place,))
        if self.kind == "FLOAT" and self.bits < type.width:
            return build.repack(build.elementwise(Opcode.FCONVERT, build.repack(component, F16), type=F32), type)
        return indices.resize(build, component, type, is_signed=self.kind == "SINT")


def format_in(build: Builder, flags: Value) -> Format:
    """That which a descriptor's flags name."""
    bits = build.fix(flags).integer
    if bits is None:
        raise InputError("a format that only running tells is not modelled")
    code = bits >> 12 & 63 if build.target.major >= 10 else bits >> 15 & 15 | (bits >> 12 & 7) << 4
    return format_numbered(build, code)._replace(selected=[bits >> 3 * place & 7 for place in range(4)])


def format_numbered(build: Builder, code: int) -> Format:
    """That which a `tbuffer` instruction names. On gfx9, the components and their kind have a field each."""
    names = {number: name for name, number in reversed(encodings_of(build.target).names["format"].items())}
    parts = {"8_UNORM": code} if build.target.major >= 10 else {"8": code & 15, "UNORM": code & ~15 | 1}
    words = (usual if part == 1 else names.get(part, str(part)) for usual, part in parts.items())
    name = "_".join(re.sub("BUF_(FMT|DATA_FORMAT|NUM_FORMAT)_", "", each) for each in words)
    match = re.fullmatch(r"(8|16|32)((?:_\1)*)_(UINT|SINT|FLOAT)", name)
    if not match or match.group(1, 3) == ("8", "FLOAT"):
        raise InputError(f"the format {name} is not modelled, only those of whole integers and floats")
    build.inexact(Level.ASSUMED)  # what becomes of an element that is out of range in part
    count = 1 + match[2].count("_")
    natural = [_FIRST_COMPONENT + place if place < count else _ONE if place == 3 else _ZERO for place in range(4)]
    return Format(count, int(match[1]), match[3], natural)
