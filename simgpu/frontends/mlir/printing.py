"""`printf` as one operation, with a format that is known while translating."""

from collections.abc import Sequence

from simgpu.errors import InputError
from simgpu.frontends.mlir.translator import Translator
from simgpu.hardware.pointers import address_of
from simgpu.program import indices
from simgpu.program.packing import bit_size
from simgpu.program.printf import FLOATS, formatted, kinds_taken
from simgpu.program.ssa import Value
from simgpu.program.steps import Print
from simgpu.program.types import F64, I8, I64, FloatType, VectorType, width_of
from simgpu.program.values import Datum, Pointer


def print_formatted(build: Translator, format: bytes, arguments: Sequence[Datum]) -> None:
    """As compilers pass them, an integer is extended with zeros, and a float becomes a double."""
    kinds = kinds_taken(format)
    if len(kinds) > len(arguments):
        raise InputError("its format asks for more values than it is given")
    given = [_argument(build, kind, argument) for kind, argument in zip(kinds, arguments)]

    def text(*held: bytes) -> bytes:
        values = iter(held)
        octets = iter([each if isinstance(each, bytes) else next(values) for each in given])
        return formatted(format, lambda kind: next(octets))

    build.add(Print(operands=tuple(each for each in given if isinstance(each, Value)), text=text))


def constant_string(build: Translator, pointer: Pointer) -> bytes | None:
    """What it points at, up to a null, if that never changes."""
    id, start = pointer.buffer.integer, pointer.offset.integer
    if id is None or start is None or start < 0 or not build.buffers[id].read_only:
        return None
    contents = build.buffers[id].contents
    text, null, _ = (b"" if contents is None else contents[start:].tobytes()).partition(b"\0")
    return text if null else None


def _argument(build: Translator, kind: str, given: Datum) -> Value | bytes:
    """A vector of its bytes, or a string's text."""
    if isinstance(given, Pointer) and kind == "s":
        if (text := constant_string(build, given)) is None:
            raise InputError("printing a string that is not a constant is not modelled in this form of printf")
        return text
    value = address_of(build, given) if isinstance(given, Pointer) else given
    is_float = isinstance(value, Value) and isinstance(value.element, FloatType)
    if not isinstance(value, Value) or kind == "s" or is_float != (kind in FLOATS) or width_of(value.type) > 64:
        raise InputError(f"printing {getattr(value, 'type', 'that')} with %{kind} is not modelled")
    if value.shape == (3,):
        value = indices.shuffle(build, (0, 1, 2, 2), value)
    elif not value.shape and value.type != F64:
        value = build.emit("arith.extf", value, type=F64) if is_float else indices.resize(build, value, I64)
    return build.repack(value, VectorType((bit_size(value.type) // 8,), I8))
