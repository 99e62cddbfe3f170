"""IREE's operations that work along one dimension in order: scans, searches and sorts."""

from collections.abc import Callable, Sequence

from simgpu.engine.decoder import Code
from simgpu.engine.values import Datum, Register
from simgpu.fidelity import Level
from simgpu.ir.affine import Dim
from simgpu.ir.core import Op, Value
from simgpu.ir.types import INDEX, FloatType
from simgpu.ops import indices, views
from simgpu.ops.control import counted_loop
from simgpu.ops.indices import Index
from simgpu.ops.linalg import bodies, tiles
from simgpu.ops.linalg.composing import Body, Operand, generic
from simgpu.ops.linalg.tiles import Position, Tile
from simgpu.ops.registry import operation
from simgpu.ops.views import View


class _Lines:
    """A tile of the lines that run along an operation's dimension."""

    def __init__(self, op: Op, tile: Tile) -> None:
        self.op, self.tile, self.code, self.axis = op, tile, tile.code, op.attributes["dimension"]
        self.across = [Dim(loop) for loop in range(len(tile.sizes)) if loop != self.axis]

    @classmethod
    def each(cls, op: Op, code: Code, like: View, body: Callable[["_Lines"], None]) -> None:
        others = [loop for loop in range(len(like.sizes)) if loop != op.attributes["dimension"]]
        tile = Tile.of(code, like.sizes, others if bodies.is_vectorisable(op.body) else ())
        tile.sweep(others, lambda tile: body(cls(op, tile)))

    def at(self, index: Index) -> Position:
        return [*self.across[: self.axis], index, *self.across[self.axis :]]

    def call(self, *arguments: Register) -> Register:
        return indices.spread(self.code, bodies.call(self.tile, self.op.body, *arguments)[0], self.tile.shape)

    def loop(self, start: Index, stop: Index, body: Callable[..., Sequence[Datum]], *carried: Register) -> list[Datum]:
        code = self.code
        spread = [indices.spread(code, value, self.tile.shape) for value in carried]
        return counted_loop(
            code, indices.as_register(code, start), indices.as_register(code, stop), code[1], spread, body
        )


@operation("iree_linalg_ext.scan")
def scan(op: Op, code: Code, source: View, result: View, accumulator: View) -> None:
    """An inclusive scan starts from the first element, and an exclusive one from the accumulator."""
    inclusive, length = op.attributes["inclusive"], source.sizes[op.attributes["dimension"]]
    keeps_total = not inclusive or _is_read_elsewhere(code, op, op.operands[-1])
    if isinstance(source.element, FloatType):
        code.inexact(Level.ORDER_DEPENDENT)

    def along(lines: _Lines) -> None:
        tile = lines.tile

        def step(index: Register, total: Register) -> list[Register]:
            total = lines.call(total, tile.read(source, lines.at(indices.add(code, index, 0 if inclusive else -1))))
            tile.write(result, lines.at(index), total)
            if keeps_total:
                tile.write(accumulator, lines.across, total)
            return [total]

        first = tile.read(source, lines.at(0)) if inclusive else tile.read(accumulator, lines.across)
        tile.write(result, lines.at(0), first)
        lines.loop(1, length, step, first)

    _Lines.each(op, code, source, along)


def _is_read_elsewhere(code: Code, scan: Op, accumulator: Value) -> bool:
    """IREE has every wave repeat a scan into one allocation, which it drops later if nothing reads it."""
    if not accumulator.op or accumulator.op.name != "memref.alloc":
        return True
    aliases = {accumulator}
    for op in code.entry.walk():
        if op is not scan and not aliases.isdisjoint(op.operands):
            if op.name not in ("memref.subview", "memref.dealloc", "linalg.fill"):
                return True
            aliases.update(op.results)
    return False


@operation("iree_linalg_ext.arg_compare")
def arg_compare(op: Op, code: Code, *operands: View | Register) -> None:
    *inputs, best, where = (each for each in operands if isinstance(each, View))
    base = operands[-1] if isinstance(operands[-1], Register) else code[0]
    sizes, axis = inputs[0].sizes, op.attributes["dimension"]
    loops = range(len(sizes))

    def choose(do: Body, value: Value, given: Value, best: Value, where: Value) -> list[Value]:
        (better,) = do.inline(op.body, value, best)
        index = given if len(inputs) > 1 else do("arith.addi", given, do("linalg.index", type=INDEX, dim=axis))
        if index.type != where.type:
            index = do("arith.index_cast", index, type=where.type)
        return [do("arith.select", better, value, best), do("arith.select", better, index, where)]

    ins = [*(Operand(view, loops) for view in inputs), Operand(base)][:2]
    outs = [Operand(view, [loop for loop in loops if loop != axis]) for view in (best, where)]
    generic(code, sizes, *ins, *outs, body=choose)


@operation("iree_linalg_ext.sort")
def sort(op: Op, code: Code, *operands: View) -> None:
    """A bubble sort, as IREE's is: neighbours that the comparator does not accept change places."""
    count = len(op.body.arguments) // 2
    given, operands = operands[:-count], operands[-count:]  # older releases have no inputs, and sort in place
    for source, destination in zip(given, operands):
        tiles.copy(code, source, destination)
    _Lines.each(op, code, operands[0], lambda lines: _bubble_sort(lines, operands, count))


def _bubble_sort(lines: _Lines, operands: Sequence[View], keys: int) -> None:
    """The comparator sees the first `keys` operands."""
    code, length = lines.code, operands[0].sizes[lines.axis]

    def compare(index: Register, *held: Register) -> list[Register]:
        following = [lines.tile.read(view, lines.at(index)) for view in operands]
        stays = lines.call(*(value for pair in zip(held[:keys], following) for value in pair))
        for view, first, second in zip(operands, held, following):
            lines.tile.write(view, lines.at(indices.add(code, index, -1)), views.select(code, stays, first, second))
        return [views.select(code, stays, second, first) for first, second in zip(held, following)]

    def sweep(_: Register) -> list[Register]:
        last = lines.loop(1, length, compare, *(lines.tile.read(view, lines.at(0)) for view in operands))
        for view, value in zip(operands, last):
            lines.tile.write(view, lines.at(indices.add(code, length, -1)), value)
        return []

    lines.loop(0, length, sweep)


@operation("iree_linalg_ext.topk", "iree_linalg_ext.topk_v2")
def top_k(op: Op, code: Code, source: View, *others: View) -> None:
    """Each element in turn sinks through those kept so far. Between equals, the lower index wins.

    The second version may keep no indices. IREE sorts its `is_sorted` outputs after every element, which also shuffles
    equals, so their order here may differ.
    """
    outputs = 1 + len(op.segments()[3]) if op.name.endswith("v2") else 2
    given, (best, *where) = others[:-outputs], others[-outputs:]
    axis = op.attributes["dimension"]

    def along(lines: _Lines) -> None:
        tile = lines.tile

        def exchange(view: View, place: Register, condition: Register, new: Register, old: Register) -> Register:
            tile.write(view, lines.at(place), views.select(code, condition, new, old))
            return views.select(code, condition, old, new)

        def sink(place: Register, value: Register, index: Register | None = None) -> list[Register]:
            other = tile.read(best, lines.at(place))
            wins = lines.call(value, other)
            left = exchange(best, place, wins, value, other)
            if index is None:
                return [left]
            own = tile.read(where[0], lines.at(place))
            earlier = code.emit("arith.cmpi", index, own, type=wins.type, predicate=_SIGNED_LESS)
            tied = code.emit("arith.cmpi", wins, lines.call(other, value), predicate=_EQUAL)
            takes = code.emit("arith.ori", wins, code.emit("arith.andi", tied, earlier))
            return [left, exchange(where[0], place, takes, index, own)]

        def insert(at: Register) -> list[Register]:
            index = [tile.read(view, lines.at(at)) for view in given]
            index = index or [code.emit("arith.index_cast", at, type=view.element) for view in where]
            lines.loop(0, best.sizes[axis], sink, tile.read(source, lines.at(at)), *index)
            return []

        lines.loop(0, source.sizes[axis], insert)
        if "is_sorted" in op.attributes:
            code.inexact(Level.ORDER_DEPENDENT)
            _bubble_sort(lines, [best, *where], keys=1)

    _Lines.each(op, code, source, along)


_EQUAL, _SIGNED_LESS = 0, 2  # predicates of arith.cmpi
