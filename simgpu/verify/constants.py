"""Makes up a dispatch's push constants from how it uses them, and from what IREE assumes of them."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from simgpu.errors import InputError
from simgpu.ir.core import Op, Value
from simgpu.numerics.dtypes import FLOAT_DTYPES, bits_of
from simgpu.program.types import FloatType, IndexType, IntegerType
from simgpu.verify.reference import Source
from simgpu.verify.reference.source import allowed, assumptions, open_size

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


def source_with_constants(function: Op, module: Op, count: int, size: int = 0) -> Source:
    """Every open size is the same, so that operands agree. Tensors at open offsets are put apart."""
    uses = uses_of_constants(function)
    size = size or open_size(len({use.whole for use in uses.values() if use.is_data and use.float_bits is None}))
    for use in uses.values():
        for assumption in use.assumptions if use.is_data else ():
            size = size if assumption.get("umin", 0) == assumption.get("umax") else allowed(assumption, size)
    return _source(function, module, count, uses, {use.whole: use.float_bits or size for use in uses.values()}, size)


def source_like(owner: Source, function: Op, module: Op) -> Source:
    """An earlier form of `owner`, on the same numbers. Passes keep those in order, but drop any that never vary."""
    uses, known = uses_of_constants(function), defaultdict[Value, int](int)
    for ordinal, use in uses_of_constants(owner.function).items():
        if use.is_data:
            known[use.whole] |= owner.constants[ordinal] << 32 * use.is_high_word
    wanted = dict.fromkeys((use.whole for use in uses.values() if use.is_data), owner.size)
    if len(wanted) == len(known):
        wanted = dict(zip(wanted, known.values()))
    elif not all(use.is_size for use in uses.values() if use.is_data):  # shapes are compared, but other numbers are not
        raise InputError("its arguments cannot be matched with those of later stages", function.line)
    return _source(function, module, 0, uses, wanted, owner.size)


def _source(function: Op, module: Op, count: int, uses: dict[int, Use], wanted: dict[Value, int], size: int) -> Source:
    def source(distance: int) -> Source:
        places = list(dict.fromkeys(use.whole for use in uses.values() if use.is_offset))
        words = [0] * max(count, max(uses, default=-1) + 1)
        for ordinal, use in uses.items():
            value = places.index(use.whole) * distance if use.is_offset else wanted.get(use.whole, 0)
            for assumption in use.assumptions:
                value = allowed(assumption, value)
            words[ordinal] = (value >> 32 if use.is_high_word else value) % 2**32
        return Source(function, module, words, size)

    largest = max(slot.size for slot in source(0).slots)
    return source(-(-largest // _ALIGNMENT) * _ALIGNMENT)
