"""cse: computes each pure expression once, and drops those that nothing uses."""

from collections import ChainMap
from collections.abc import Hashable

from simgpu.ir.core import Block, Op, Value
from simgpu.lowering.rewriter import blocks_of, functions, is_pure, remove_dead_code, replace_uses


def cse(module: Op) -> None:
    for function in functions(module):
        replaced: dict[Value, Value] = {}
        _visit(function, ChainMap(), replaced)
        replace_uses(function, replaced)
        remove_dead_code(function)


def _visit(owner: Op, outer: ChainMap[Hashable, Op], replaced: dict[Value, Value]) -> None:
    for region in owner.regions:
        entry = outer.new_child()
        for number, block in enumerate(region.blocks):
            # The entry block runs before all the others, whose order is not worked out.
            _visit_block(block, entry.new_child() if number else entry, replaced)


def _visit_block(block: Block, seen: ChainMap[Hashable, Op], replaced: dict[Value, Value]) -> None:
    for op in block.ops:
        if blocks_of(op):
            _visit(op, seen, replaced)
        elif is_pure(op):
            operands = tuple(replaced.get(operand, operand) for operand in op.operands)
            key = op.name, operands, repr(sorted(op.attributes.items())), tuple(value.type for value in op.results)
            if (first := seen.setdefault(key, op)) is not op:
                replaced.update(zip(op.results, first.results))
