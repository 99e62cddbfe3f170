"""Makes up a dispatch's push constants from how it uses them, and from what IREE assumes of them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from simgpu.errors import InputError
from simgpu.ir.core import Op, Value
from simgpu.numerics.dtypes import FLOAT_DTYPES, bits_of
from simgpu.program.types import FloatType, IndexType, IntegerType
from simgpu.verify.reference import Source
from simgpu.verify.reference.host import allowed, assumptions
from simgpu.verify.sizes import Pairs, fitted

_FLOAT = 1.5
_ALIGNMENT = 4096  # of tensors that share a buffer
_CARRIERS = (
    "arith.extui", "arith.extsi", "arith.trunci", "arith.shli", "arith.ori", "arith.index_cast", "arith.index_castui",
    "util.assume.int", "iree_tensor_ext.dispatch.workload.ordinal", "flow.dispatch.workload.ordinal",
)  # fmt: skip


@dataclass
class Use:
    """What becomes of a constant. A 64-bit value comes as two."""

    whole: Value
    is_high_word: bool = False
    is_offset: bool = False
    is_data: bool = False  # a size, or a number to compute with
    is_size: bool = False  # of a binding
    float_bits: int | None = None
    assumptions: list[dict[str, int]] = field(default_factory=list)  # to the dispatch's first caller


def uses_of_constants(function: Op) -> dict[int, Use]:
    users: dict[Value, list[Op]] = defaultdict(list)
    roots = dict(
        enumerate(a for a in function.body.arguments if isinstance(a.type, IntegerType | IndexType | FloatType))
    )
    for op in function.walk():
        for operand in op.operands:
            users[operand].append(op)
        if op.name == "hal.interface.constant.load":
            roots[int(op.attributes["ordinal"])] = op.result
    return {ordinal: _follow(root, users) for ordinal, root in roots.items()}


def _follow(value: Value, users: dict[Value, list[Op]]) -> Use:
    use, pending = Use(value), [value]
    while pending:
        value = pending.pop()
        for op in users[value]:
            if op.name in _CARRIERS:
                place = op.operands.index(value) if op.name == "util.assume.int" else 0
                pending += [op.results[place]] * (op.results[place] not in pending)
                use.assumptions += assumptions(op, place)[:1] if op.name == "util.assume.int" else []
                use.is_high_word |= op.name == "arith.shli"
                use.whole = op.result if op.name == "arith.ori" else use.whole
            elif op.name.endswith("binding.subspan") and value in _offset_of(op):
                use.is_offset = True
            else:
                use.is_data = True
                use.is_size |= op.name.endswith(("binding.subspan", "dispatch.tie_shape"))
                if op.name == "arith.bitcast" and isinstance(op.result.type, FloatType):
                    use.float_bits = int(bits_of(np.array(_FLOAT, FLOAT_DTYPES[op.result.type.name])))
    return use


def _offset_of(subspan: Op) -> list[Value]:
    return subspan.operands[1:2] if subspan.name.startswith("stream") else subspan.segments()[0]


def source_with_constants(function: Op, module: Op, count: int, wanted: Pairs | None = None) -> Source:
    """`count` is how many constants the kernel takes. `wanted` gives sizes that must be equal."""
    uses = uses_of_constants(function)
    floats = {use.whole: use.float_bits for use in uses.values() if use.float_bits}
    numbers = list(dict.fromkeys(use.whole for use in uses.values() if _is_number(use)))

    def build(values: Sequence[int]) -> Source:
        return _source(function, module, count, uses, floats, dict(zip(numbers, values)))

    return fitted(build, len(numbers), wanted)


def _is_number(use: Use) -> bool:
    return use.is_data and use.float_bits is None and not use.is_offset


def on_same_constants(owner: Source, function: Op, module: Op | None, count: int = 0) -> Source:
    """Another form of `owner`. Passes keep its numbers in order, but drop any that never vary."""
    uses, known = uses_of_constants(function), defaultdict[Value, int](int)
    for ordinal, use in uses_of_constants(owner.function).items():
        if use.is_data:
            known[use.whole] |= owner.constants[ordinal] << 32 * use.is_high_word
    numbers = list(dict.fromkeys(use.whole for use in uses.values() if use.is_data))
    if len(numbers) != len(known):
        raise InputError("its arguments cannot be matched with those of later stages", function.line)
    return _source(function, module, count, uses, dict(zip(numbers, known.values())), {})


def source_like(owner: Source, function: Op, module: Op) -> Source:
    """An earlier form of `owner`, on tensors of the same shapes."""

    def shapes(source: Source) -> Iterator[tuple[int, int]]:
        slots, owners = (
            (source.slots, owner.slots) if len(source.slots) == len(owner.slots) else (source.used, owner.used)
        )
        return (pair for slot, own in zip(slots, owners) for pair in zip(slot.shape, own.shape))

    # Shapes are compared, but other numbers can only be matched by their order.
    only_sizes = all(use.is_size for use in uses_of_constants(function).values() if use.is_data)
    return (
        source_with_constants(function, module, 0, shapes) if only_sizes else on_same_constants(owner, function, module)
    )


def _source(
    function: Op, module: Op | None, count: int, uses: dict[int, Use], wanted: dict[Value, int], fixed: dict[Value, int]
) -> Source:
    """The `wanted` values yield to assumptions. Tensors at open offsets are put apart, after those at fixed ones."""

    def source(distance: int) -> Source:
        places = list(dict.fromkeys(use.whole for use in uses.values() if use.is_offset))
        words = [0] * max(count, max(uses, default=-1) + 1)
        for ordinal, use in uses.items():
            value = (places.index(use.whole) + 1) * distance if use.is_offset else wanted.get(use.whole, 0)
            for assumption in use.assumptions:
                value = allowed(assumption, value)
            value = fixed.get(use.whole, value)
            words[ordinal] = (value >> 32 if use.is_high_word else value) % 2**32
        return Source(function, module, words)

    if not any(use.is_offset for use in uses.values()):
        return source(0)
    end = max(slot.offset + slot.size for slot in source(0).slots)
    return source(-(-end // _ALIGNMENT) * _ALIGNMENT)
