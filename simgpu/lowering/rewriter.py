"""Applies patterns. A pattern builds what replaces its operation and returns the new results, or None to decline."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

from simgpu.ir.core import Block, Op, Region, Value
from simgpu.lowering.builder import Builder, editing

Replacement: TypeAlias = Value | Sequence[Value] | None
Pattern: TypeAlias = Callable[[Op, Builder], Replacement]

_FUNCTIONS = ("func.func", "gpu.func", "llvm.func", "util.func")
_PURE_PREFIXES = ("arith.", "math.", "llvm.mlir.", "rocdl.workitem.id.", "rocdl.workgroup.id.")
_PURE = {
    "gpu.block_id", "gpu.thread_id", "llvm.bitcast", "llvm.mul", "llvm.trunc", "llvm.zext", "tensor.dim",
    "memref.collapse_shape", "memref.dim", "memref.get_global", "memref.subview", "memref.view",
    "vector.bitcast", "vector.broadcast", "vector.extract", "vector.extract_strided_slice", "vector.insert",
    "vector.insert_strided_slice", "vector.reduction", "vector.shape_cast", "vector.shuffle",
}  # fmt: skip


def is_pure(op: Op) -> bool:
    """Whether an operation's results depend on its operands alone, and are all that it does. In doubt, no."""
    return op.name in _PURE or op.name.startswith(_PURE_PREFIXES)


def functions(module: Op) -> list[Op]:
    return [op for op in module.walk() if op.name in _FUNCTIONS and op.regions and op.regions[0].blocks]


def blocks_of(op: Op) -> list[Block]:
    return [block for region in op.regions for block in region.blocks]


def clone(op: Op, copies: dict[Value, Value] | None = None) -> Op:
    """Of one whose regions have no branches."""
    copies = {} if copies is None else copies

    def new(values: list[Value]) -> list[Value]:
        return [copies.setdefault(value, Value(value.type, value.name)) for value in values]

    regions = [
        Region([Block(new(block.arguments), [clone(inner, copies) for inner in block.ops]) for block in region.blocks])
        for region in op.regions
    ]
    return Op(op.name, new(op.operands), new(op.results), dict(op.attributes), regions, [], op.line)


def rewrite(module: Op, patterns: Mapping[str, Pattern]) -> None:
    """Offers each operation once to the pattern for its name, inner ones first, in the order of the text."""
    for function in functions(module):
        replaced: dict[Value, Value] = {}
        with editing(function) as build:
            for block in blocks_of(function):
                _rewrite_block(block, patterns, build, replaced)
            build.ops += function.body.ops
        replace_uses(function, replaced)  # a block may use a value that is defined further down the text


def _rewrite_block(block: Block, patterns: Mapping[str, Pattern], outer: Builder, replaced: dict[Value, Value]) -> None:
    ops: list[Op] = []
    for op in block.ops:
        op.operands = [replaced.get(operand, operand) for operand in op.operands]
        for inner in blocks_of(op):
            _rewrite_block(inner, patterns, outer, replaced)
        build = outer.into([], op.line)
        results = _apply(patterns[op.name], op, build) if op.name in patterns else None
        if results is None:
            ops.append(op)
        else:
            ops += build.ops
            replaced.update(zip(op.results, [results] if isinstance(results, Value) else results, strict=True))
    block.ops = ops


def _apply(pattern: Pattern, op: Op, build: Builder) -> Replacement:
    try:
        return pattern(op, build)
    except Exception as error:
        raise op.blame(error) from None


def replace_op(within: Op, old: Op, new: Sequence[Op]) -> None:
    """Of one that has no results."""
    block = next(block for op in within.walk() for block in blocks_of(op) if old in block.ops)
    at = block.ops.index(old)
    block.ops[at : at + 1] = new


def replace_uses(within: Op, replaced: Mapping[Value, Value]) -> None:
    def latest(value: Value) -> Value:
        while value in replaced:
            value = replaced[value]
        return value

    for op in within.walk():
        op.operands = [latest(operand) for operand in op.operands]


def remove_dead_code(within: Op) -> None:
    """Removes the pure operations, and the allocations, whose results nothing uses."""
    ops = list(within.walk())
    live = {op for op in ops if not (is_pure(op) or op.name == "memref.alloc")}
    pending = list(live)
    while pending:
        for operand in pending.pop().operands:
            if operand.op and operand.op not in live:
                live.add(operand.op)
                pending.append(operand.op)
    for op in ops:
        for block in blocks_of(op):
            block.ops = [inner for inner in block.ops if inner in live]
