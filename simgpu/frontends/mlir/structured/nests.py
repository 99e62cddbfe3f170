"""The loop nest of a structured operation."""

from collections.abc import Sequence

from simgpu.fidelity import Level
from simgpu.frontends.mlir.structured import bodies, folding
from simgpu.frontends.mlir.structured.tiles import Tile
from simgpu.frontends.mlir.translator import Translator
from simgpu.frontends.mlir.views import View
from simgpu.ir.affine import Dim, Expr
from simgpu.ir.core import Block, Op
from simgpu.program import indices
from simgpu.program.ssa import Value

_ROUNDING = ("arith.addf", "arith.subf", "arith.mulf", "arith.divf", "math.fma")


def loop_sizes(op: Op, operands: Sequence[View | Value], maps: Sequence[Sequence[Expr | Value]]) -> list[Value]:
    """Each loop is as long as the dimensions that it alone indexes."""
    sizes: dict[int, Value] = {}
    for operand, results in zip(operands, maps, strict=True):
        for result, size in zip(results, operand.sizes if isinstance(operand, View) else (), strict=True):
            if not isinstance(result, Dim):
                continue
            first = sizes.setdefault(result.position, size).integer
            if size.integer is not None and first is not None and first != size.integer:
                raise op.error(f"its operands give loop {result} both {first} and {size.integer} trips")
            if size.integer is not None:
                sizes[result.position] = size
    return [sizes[loop] for loop in range(len(sizes))]


class Nest:
    """The loops of a structured operation. Those that an output lacks are reductions, and run in the order written."""

    def __init__(
        self,
        build: Translator,
        body: Block,
        operands: Sequence[View | Value],
        maps: Sequence[Sequence[Expr]],
        sizes: Sequence[Value],
    ) -> None:
        self.build, self.body, self.operands, self.maps, self.sizes = build, body, operands, maps, sizes
        self.outputs = range(len(operands) - len(body.ops[-1].operands), len(operands))
        self.yields = dict(zip(self.outputs, body.ops[-1].operands))
        self.used = {operand for op in body.ops for inner in op.walk() for operand in inner.operands}

    def translate(self) -> None:
        loops = [loop for loop, size in enumerate(self.sizes) if size.integer != 1]
        indexed = {
            out: [each.position for each in self.maps[out] if isinstance(each, Dim) and each.position in loops]
            for out in self.outputs
        }
        everywhere = [loop for loop in indexed[self.outputs[0]] if all(loop in each for each in indexed.values())]
        parallel, reduced = list(dict.fromkeys(everywhere)), [loop for loop in loops if loop not in everywhere]
        totals = [out for out in self.outputs if len(set(indexed[out])) < len(loops)]
        arguments = [self.body.arguments[out] for out in totals if out < len(self.body.arguments)]
        ops, running = bodies.depending_on(self.body.ops[:-1], arguments)
        if any(inner.name in _ROUNDING for op in ops for inner in op.walk()):
            self.build.inexact(Level.ORDER_DEPENDENT)

        if not bodies.is_vectorisable(self.body):
            Tile.of(self.build, self.sizes, parallel=()).sweep(loops, self._update)
        elif (
            totals
            and folding.is_foldable(ops)
            and all(len(self.maps[out]) - self._unit_indices(out) == len(parallel) for out in totals)
            and not any(self.yields[out] in running for out in self.outputs if out not in totals)
        ):
            tile = Tile.of(self.build, self.sizes, parallel, reduced)
            tile.sweep(parallel, lambda tile: self._reduce(tile, reduced, totals, ops))
        else:
            Tile.of(self.build, self.sizes, parallel).sweep([*parallel, *reduced], self._update)

    def _unit_indices(self, operand: int) -> int:
        return sum(
            isinstance(each, int) or (isinstance(each, Dim) and self.sizes[each.position].integer == 1)
            for each in self.maps[operand]
        )

    def _update(self, tile: Tile) -> None:
        """Reads, computes and writes every operand."""
        self._read(tile, skipped=())
        bodies.evaluate(tile, self.body.ops[:-1])
        for out in self.outputs:
            self._write(tile, out, self.build[self.yields[out]])

    def _reduce(self, outer: Tile, reduced: list[int], totals: list[int], ops: list[Op]) -> None:
        """Keeps the totals out of memory until they are complete."""
        build = self.build
        carried = {self.body.arguments[out]: self.yields[out] for out in totals}
        shape = outer.shape_along(loop for loop in outer.axes if loop not in reduced)

        def accumulate(tile: Tile, *running: Value) -> list[Value]:
            self._read(tile, skipped=totals)
            bodies.evaluate(tile, [op for op in self.body.ops[:-1] if op not in ops])
            for out in self.outputs:
                if out not in totals:
                    self._write(tile, out, build[self.yields[out]])
            return folding.fold(tile, reduced, ops, carried, running)

        first = [
            self._element(outer, out) if argument in self.used else build.zeros(argument.type)
            for out, argument in zip(totals, carried)
        ]
        last = outer.sweep(reduced, accumulate, *(indices.spread(build, total, shape) for total in first))
        for out, total in zip(totals, last):
            self._write(outer, out, total)

    def _read(self, tile: Tile, skipped: Sequence[int]) -> None:
        for operand, argument in enumerate(self.body.arguments):
            if argument in self.used and operand not in skipped:
                self.build[argument] = self._element(tile, operand)

    def _element(self, tile: Tile, operand: int) -> Value:
        source = self.operands[operand]
        return tile.read(source, self.maps[operand]) if isinstance(source, View) else source

    def _write(self, tile: Tile, out: int, value: Value) -> None:
        destination = self.operands[out]
        if not isinstance(destination, View) or destination.element != value.element:
            raise self.build.op.error(f"its body yields {value.element}, which does not fit the output")
        tile.write(destination, self.maps[out], value)
