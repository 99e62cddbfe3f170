"""What holds of any region: a branch ends its block, and a value is defined on every path to its use."""

from simgpu.ir.core import Block, Region, Value
from simgpu.program.graphs import reverse_postorder

_ENDS = frozenset({"llvm.unreachable", "ub.unreachable"})


def check_region(region: Region) -> None:
    for block in region.blocks:
        for op in block.ops[:-1]:
            if op.successors or op.name in _ENDS:
                raise op.error("invalid IR: it must be the last operation of its block")
    if len(region.blocks) > 1:
        _check_dominance(reverse_postorder(region.blocks[:1], _successors), region)


def _successors(block: Block) -> list[Block]:
    return block.ops[-1].successors if block.ops else []


def _check_dominance(blocks: list[Block], region: Region) -> None:
    dominators = _dominators(blocks)
    bits = {block: 1 << number for number, block in enumerate(blocks)}
    homes: dict[Value, int] = {}
    for block in region.blocks[1:]:
        defined = block.arguments + [result for op in block.ops for result in op.results]
        homes |= dict.fromkeys(defined, bits.get(block, 0))
    for block in blocks:
        above = dominators[block]
        for op in (op for outer in block.ops for op in (outer.walk() if outer.regions else (outer,))):
            for operand in op.operands:
                if operand in homes and not homes[operand] & above:
                    raise op.error(f"invalid IR: {operand.name or 'an operand'} is not defined on every path to here")


def _dominators(blocks: list[Block]) -> dict[Block, int]:
    """For each block, a bit for each that dominates it. The blocks are in reverse postorder."""
    incoming = dict.fromkeys(blocks, -1) | {blocks[0]: 0}
    dominators: dict[Block, int] = {}
    changed = True
    while changed:
        changed = False
        for number, block in enumerate(blocks):
            own = incoming[block] | 1 << number
            if dominators.get(block) != own:
                dominators[block], changed = own, True
                for successor in _successors(block):
                    incoming[successor] &= own
    return dominators
