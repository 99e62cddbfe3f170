"""The directives that put bytes in a section."""

import struct
from collections.abc import Callable, Iterator
from functools import partial

from simgpu.errors import InputError
from simgpu.frontends.amdgcn.assembly.expressions import Reader
from simgpu.frontends.amdgcn.assembly.output import Output, packed
from simgpu.frontends.amdgcn.assembly.parser import encode
from simgpu.frontends.amdgcn.assembly.sections import MAX_BYTES, Place
from simgpu.frontends.amdgcn.assembly.symbols import evaluated
from simgpu.frontends.amdgcn.assembly.tokens import float_of, integer_of, is_float

_MAX_ALIGNMENT = 24  # as a power of two
_SIZES = {
    1: ".byte",
    2: ".short .2byte .hword .value",
    4: ".long .int .4byte",
    8: ".quad .8byte",
}


def _items(reader: Reader) -> Iterator[None]:
    while reader.next:
        yield
        if reader.next:
            reader.expect(",")


def _optional(reader: Reader) -> int | None:
    """The next argument, which may be left empty."""
    return reader.integer() if reader.accept(",") and reader.next not in (",", "") else None


def _integers(size: int, output: Output, reader: Reader) -> None:
    for _ in _items(reader):
        reference = reader.reference()
        if isinstance(reference.expression, int) and not reference.relocation:
            output.emit(packed(reference.expression, size))
        else:
            output.refer(reference, size)
            output.emit(bytes(size))


def _floats(layout: str, output: Output, reader: Reader) -> None:
    for _ in _items(reader):
        sign = reader.take() if reader.next in ("-", "+") else ""
        token = reader.take()
        value = float_of(token) if is_float(token) or not token[0].isdigit() else float(integer_of(token))
        try:
            output.emit(struct.pack(layout, -value if sign == "-" else value))
        except OverflowError:
            raise InputError(f"{token[:40]} is too large for an f32") from None


def _strings(ending: bytes, output: Output, reader: Reader) -> None:
    while reader.next:
        output.emit(reader.string() + ending)
        reader.accept(",")


def _space(output: Output, reader: Reader) -> None:
    count = reader.bounded("a size", 0, MAX_BYTES)
    output.emit(bytes([(_optional(reader) or 0) % 256]), times=count)


def _fill(output: Output, reader: Reader) -> None:
    """Only the low four bytes of its value count."""
    count, size, value = reader.integer(), _optional(reader), _optional(reader) or 0
    size = 1 if size is None else max(min(size, 8), 0)
    output.emit((value % 2**32).to_bytes(8, "little")[:size], times=max(count, 0))


def _org(output: Output, reader: Reader) -> None:
    value, here = evaluated(reader.expression()), output.sections.here
    offset = value if isinstance(value, int) else value.offset
    if offset < here.offset or (isinstance(value, Place) and value.section is not here.section):
        raise InputError(".org can only move forward in its section")
    output.emit(bytes([(_optional(reader) or 0) % 256]), times=offset - here.offset)


def _align(is_power: bool, size: int, output: Output, reader: Reader) -> None:
    alignment = read_power(reader) if is_power else read_alignment(reader)
    value, most = _optional(reader), _optional(reader)
    if value is None and "x" in output.sections.current.flags:
        filler = encode("s_nop 0", output.target, output.symbols, output.target.wave_sizes).code
    else:
        filler = ((value or 0) % 256**size).to_bytes(size, "little")
    if not most or -output.sections.here.offset % alignment <= most:
        align(output, alignment, filler)


def read_power(reader: Reader) -> int:
    """An alignment that is given by its exponent."""
    return 1 << reader.bounded("an alignment's exponent", 0, _MAX_ALIGNMENT)


def read_alignment(reader: Reader) -> int:
    alignment = reader.bounded("an alignment", 0, 1 << _MAX_ALIGNMENT) or 1
    if alignment.bit_count() != 1:
        raise InputError(f"an alignment must be a power of two, not {alignment}")
    return alignment


def align(output: Output, alignment: int, filler: bytes = b"\0") -> None:
    section = output.sections.current
    section.alignment = max(section.alignment, alignment)
    times, rest = divmod(-len(section.data) % alignment, len(filler))
    output.emit(bytes(rest))
    output.emit(filler, times=times, waves=output.target.wave_sizes)


DATA: dict[str, Callable[[Output, Reader], None]] = {
    **{name: partial(_integers, size) for size, names in _SIZES.items() for name in names.split()},
    **dict.fromkeys((".float", ".single"), partial(_floats, "<f")),
    ".double": partial(_floats, "<d"),
    ".ascii": partial(_strings, b""),
    **dict.fromkeys((".asciz", ".string"), partial(_strings, b"\0")),
    **dict.fromkeys((".zero", ".space", ".skip"), _space),
    ".fill": _fill,
    ".org": _org,
    ".align": partial(_align, False, 1),
    **{
        f".{name}{suffix}": partial(_align, name == "p2align", size)
        for name in ("p2align", "balign")
        for suffix, size in (("", 1), ("w", 2), ("l", 4))
    },
}
