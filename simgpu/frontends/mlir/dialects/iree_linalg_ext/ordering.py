"""IREE's operations that work along one dimension in order: scans, searches and sorts."""

from collections.abc import Callable, Sequence

from simgpu.fidelity import Level
from simgpu.frontends.mlir.structured import bodies, tiles
from simgpu.frontends.mlir.structured.composing import Body, Operand, generic
from simgpu.frontends.mlir.structured.tiles import Position, Tile
from simgpu.frontends.mlir.translator import Translator
from simgpu.frontends.mlir.views import View
from simgpu.ir import core as ir
from simgpu.ir.affine import Dim
from simgpu.ir.core import Op
from simgpu.ops.registry import operation
from simgpu.program import indices
from simgpu.program.control import counted_loop
from simgpu.program.indices import Index
from simgpu.program.ssa import Value
from simgpu.program.types import INDEX, FloatType
from simgpu.program.values import Datum


class _Lines:
    """A tile of the lines that run along an operation's dimension."""

    def __init__(self, op: Op, tile: Tile) -> None:
        self.op, self.tile, self.build, self.axis = op, tile, tile.build, op.attributes["dimension"]
        self.across = [Dim(loop) for loop in range(len(tile.sizes)) if loop != self.axis]

    @classmethod
    def each(cls, op: Op, build: Translator, like: View, body: Callable[["_Lines"], None]) -> None:
        others = [loop for loop in range(len(like.sizes)) if loop != op.attributes["dimension"]]
        tile = Tile.of(build, like.sizes, others if bodies.is_vectorisable(op.body) else ())
        tile.sweep(others, lambda tile: body(cls(op, tile)))

    def at(self, index: Index) -> Position:
        return [*self.across[: self.axis], index, *self.across[self.axis :]]

    def call(self, *arguments: Value) -> Value:
        return indices.spread(self.build, bodies.call(self.tile, self.op.body, *arguments)[0], self.tile.shape)

    def loop(self, start: Index, stop: Index, body: Callable[..., Sequence[Datum]], *carried: Value) -> list[Datum]:
        build = self.build
        spread = [indices.spread(build, value, self.tile.shape) for value in carried]
        return counted_loop(
            build, indices.as_value(build, start), indices.as_value(build, stop), build[1], spread, body
        )


@operation("iree_linalg_ext.scan")
def scan(op: Op, build: Translator, source: View, result: View, accumulator: View) -> None:
    """An inclusive scan starts from the first element, and an exclusive one from the accumulator."""
    inclusive, length = op.attributes["inclusive"], source.sizes[op.attributes["dimension"]]
    keeps_total = not inclusive or _is_read_elsewhere(build, op, op.operands[-1])
    if isinstance(source.element, FloatType):
        build.inexact(Level.ORDER_DEPENDENT)

    def along(lines: _Lines) -> None:
        tile = lines.tile

        def step(index: Value, total: Value) -> list[Value]:
            total = lines.call(total, tile.read(source, lines.at(indices.add(build, index, 0 if inclusive else -1))))
            tile.write(result, lines.at(index), total)
            if keeps_total:
                tile.write(accumulator, lines.across, total)
            return [total]

        first = tile.read(source, lines.at(0)) if inclusive else tile.read(accumulator, lines.across)
        tile.write(result, lines.at(0), first)
        lines.loop(1, length, step, first)

    _Lines.each(op, build, source, along)


def _is_read_elsewhere(build: Translator, scan: Op, accumulator: ir.Value) -> bool:
    """IREE has every wave repeat a scan into one allocation, which it drops later if nothing reads it."""
    if not accumulator.op or accumulator.op.name != "memref.alloc":
        return True
    aliases = {accumulator}
    for op in build.entry.walk():
        if op is not scan and not aliases.isdisjoint(op.operands):
            if op.name not in ("memref.subview", "memref.dealloc", "linalg.fill"):
                return True
            aliases.update(op.results)
    return False


@operation("iree_linalg_ext.arg_compare")
def arg_compare(op: Op, build: Translator, *operands: View | Value) -> None:
    *inputs, best, where = (each for each in operands if isinstance(each, View))
    base = operands[-1] if isinstance(operands[-1], Value) else build[0]
    sizes, axis = inputs[0].sizes, op.attributes["dimension"]
    loops = range(len(sizes))

    def choose(do: Body, value: ir.Value, given: ir.Value, best: ir.Value, where: ir.Value) -> list[ir.Value]:
        (better,) = do.inline(op.body, value, best)
        index = given if len(inputs) > 1 else do("arith.addi", given, do("linalg.index", type=INDEX, dim=axis))
        if index.type != where.type:
            index = do("arith.index_cast", index, type=where.type)
        return [do("arith.select", better, value, best), do("arith.select", better, index, where)]

    ins = [*(Operand(view, loops) for view in inputs), Operand(base)][:2]
    outs = [Operand(view, [loop for loop in loops if loop != axis]) for view in (best, where)]
    generic(build, sizes, *ins, *outs, body=choose)


@operation("iree_linalg_ext.sort")
def sort(op: Op, build: Translator, *operands: View) -> None:
    """A bubble sort, as IREE's is: neighbours that the comparator does not accept change places."""
    count = len(op.body.arguments) // 2
    given, operands = operands[:-count], operands[-count:]  # older releases have no inputs, and sort in place
    for source, destination in zip(given, operands):
        tiles.copy(build, source, destination)
    _Lines.each(op, build, operands[0], lambda lines: _bubble_sort(lines, operands, count))


def _bubble_sort(lines: _Lines, operands: Sequence[View], keys: int) -> None:
    """The comparator sees the first `keys` operands."""
    build, length = lines.build, operands[0].sizes[lines.axis]

    def compare(index: Value, *held: Value) -> list[Value]:
        following = [lines.tile.read(view, lines.at(index)) for view in operands]
        stays = lines.call(*(value for pair in zip(held[:keys], following) for value in pair))
        for view, first, second in zip(operands, held, following):
            lines.tile.write(view, lines.at(indices.add(build, index, -1)), indices.select(build, stays, first, second))
        return [indices.select(build, stays, second, first) for first, second in zip(held, following)]

    def sweep(_: Value) -> list[Value]:
        last = lines.loop(1, length, compare, *(lines.tile.read(view, lines.at(0)) for view in operands))
        for view, value in zip(operands, last):
            lines.tile.write(view, lines.at(indices.add(build, length, -1)), value)
        return []

    lines.loop(0, length, sweep)


@operation("iree_linalg_ext.topk", "iree_linalg_ext.topk_v2")
def top_k(op: Op, build: Translator, source: View, *others: View) -> None:
    """Each element in turn sinks through those kept so far. Between equals, the lower index wins.

    The second version may keep no indices. IREE sorts its `is_sorted` outputs after every element, which also shuffles
    equals, so their order here may differ.
    """
    outputs = 1 + len(op.segments()[3]) if op.name.endswith("v2") else 2
    given, (best, *where) = others[:-outputs], others[-outputs:]
    axis = op.attributes["dimension"]

    def along(lines: _Lines) -> None:
        tile = lines.tile

        def exchange(view: View, place: Value, condition: Value, new: Value, old: Value) -> Value:
            tile.write(view, lines.at(place), indices.select(build, condition, new, old))
            return indices.select(build, condition, old, new)

        def sink(place: Value, value: Value, index: Value | None = None) -> list[Value]:
            other = tile.read(best, lines.at(place))
            wins = lines.call(value, other)
            left = exchange(best, place, wins, value, other)
            if index is None:
                return [left]
            own = tile.read(where[0], lines.at(place))
            earlier = build.emit("arith.cmpi", index, own, type=wins.type, predicate=_SIGNED_LESS)
            tied = build.emit("arith.cmpi", wins, lines.call(other, value), predicate=_EQUAL)
            takes = build.emit("arith.ori", wins, build.emit("arith.andi", tied, earlier))
            return [left, exchange(where[0], place, takes, index, own)]

        def insert(at: Value) -> list[Value]:
            index = [tile.read(view, lines.at(at)) for view in given]
            index = index or [build.emit("arith.index_cast", at, type=view.element) for view in where]
            lines.loop(0, best.sizes[axis], sink, tile.read(source, lines.at(at)), *index)
            return []

        lines.loop(0, source.sizes[axis], insert)
        if "is_sorted" in op.attributes:
            build.inexact(Level.ORDER_DEPENDENT)
            _bubble_sort(lines, [best, *where], keys=1)

    _Lines.each(op, build, source, along)


_EQUAL, _SIGNED_LESS = 0, 2  # predicates of arith.cmpi
