"""Turns `scf.for` and `scf.if` into basic blocks."""

from collections.abc import Sequence

from simgpu.ir.core import Block, Op, Value
from simgpu.lowering.builder import Builder, segments
from simgpu.lowering.rewriter import replace_uses


def flatten(function: Op) -> None:
    region = function.regions[0]
    if len(region.blocks) > 1:
        raise function.error("only a function of one block is converted")
    ops, function.body.ops = function.body.ops, []
    walk = _Walk(region.blocks)
    walk.add(ops[:-1])
    walk.build(ops[-1]).op("llvm.return")
    replace_uses(function, walk.replaced)


class _Walk:
    """Appends to the last block."""

    def __init__(self, blocks: list[Block]) -> None:
        self.blocks = blocks
        self.replaced: dict[Value, Value] = {}

    def build(self, op: Op) -> Builder:
        return Builder(self.blocks[-1].ops, op.line, [], {})

    def add(self, ops: Sequence[Op]) -> None:
        for op in ops:
            if op.name not in ("scf.for", "scf.if"):
                self.blocks[-1].ops.append(op)
                continue
            after = Block([Value(result.type) for result in op.results])
            (self._loop if op.name == "scf.for" else self._conditional)(op, after)
            self.replaced.update(zip(op.results, after.arguments))
            self.blocks.append(after)

    def _jump(self, op: Op, block: Block, values: Sequence[Value]) -> None:
        self.build(op).op("llvm.br", values).successors = [block]

    def _branch(self, op: Op, condition: Value, blocks: list[Block], values: Sequence[Value] = ()) -> None:
        """The values go to the second block."""
        sizes = segments(1, 0, len(values))
        self.build(op).op("llvm.cond_br", [condition, *values], operandSegmentSizes=sizes).successors = blocks

    def _loop(self, op: Op, after: Block) -> None:
        start, stop, step, *initial = op.operands
        header, body = Block(op.body.arguments), Block()
        index, *carried = header.arguments
        self._jump(op, header, [start, *initial])
        self.blocks.append(header)
        predicate = "ult" if "unsignedCmp" in op.attributes else "slt"
        self._branch(op, self.build(op).compare(predicate, index, stop), [body, after], carried)
        self.blocks.append(body)
        self.add(op.body.ops[:-1])
        self._jump(op, header, [self.build(op).binary("arith.addi", index, step), *op.body.ops[-1].operands])

    def _conditional(self, op: Op, after: Block) -> None:
        arms = [(Block(), region.blocks[0]) for region in op.regions if region.blocks]
        self._branch(op, op.operands[0], [*(block for block, _ in arms), after][:2])
        for block, source in arms:
            self.blocks.append(block)
            self.add(source.ops[:-1])
            self._jump(op, after, source.ops[-1].operands)
