"""Cross-lane instructions move 32 bits. Narrower scalars are padded to that, and wider ones go a word at a time."""

from collections.abc import Callable

from simgpu.ir.core import Value
from simgpu.lowering.builder import Builder, length_of
from simgpu.program.types import I32, IntegerType, VectorType, width_of


def by_words(build: Builder, move: Callable[..., Value], *values: Value) -> Value:
    """Applies `move`, which takes and gives i32, to scalars or vectors of one type."""
    type = values[0].type
    bits = width_of(type) * length_of(values[0])
    count = -(-bits // 32)
    exact, padded = IntegerType(bits), VectorType((count,), I32) if count > 1 else I32

    def words(value: Value) -> Value:
        if bits % 32:
            value = build.resize(build.reinterpret(value, exact), IntegerType(32 * count))
        return build.reinterpret(value, padded)

    sources = [words(value) for value in values]
    if count == 1:
        moved = move(*sources)
    else:
        parts = [move(*(build.extract(source, word) for source in sources)) for word in range(count)]
        moved = build.concatenate([build.broadcast(part, 1) for part in parts])
    if bits % 32:
        moved = build.resize(build.reinterpret(moved, IntegerType(32 * count)), exact)
    return build.reinterpret(moved, type)
