"""Lowers a program's basic blocks, in the order of their ranks, and the edges between them.

Where all lanes stay together, an edge is a jump. Elsewhere it adds its lanes to those that are *pending* at its target,
and the code goes on to the next rank. So the earliest lanes run first, as they do in the interpreter.
"""

from collections import defaultdict
from collections.abc import Iterator

from simgpu.engine.native import memory
from simgpu.engine.native.assembly import FLAGS
from simgpu.engine.native.lowering import Lowering, Shadow
from simgpu.engine.native.planes import END, Instruction, Plane
from simgpu.engine.native.routines import control, integers
from simgpu.engine.native.routines.calls import WORD, routine
from simgpu.engine.native.steps import lower_step
from simgpu.engine.watchdog import STEPS_PER_BLOCK
from simgpu.program.ssa import BasicBlock, Edge, Value
from simgpu.program.steps import Annotation, Arrive, Branch, Wait


class Blocks:
    def __init__(self, lowering: Lowering) -> None:
        self._lowering, self._emit, self._divergence = lowering, lowering.emit, lowering.divergence
        self._shadows = [lowering.values, *(each.shadow for each in lowering.instruments if each.shadow is not None)]
        self._labels: defaultdict[int, Instruction] = defaultdict(lambda: Instruction(None))  # by rank
        self._span = self._emit.reserve(2 * WORD)
        self._pending: dict[BasicBlock, Plane] = {}
        self._meetings: dict[BasicBlock, int] = {}  # by header: how many came before it

    def lower(self) -> None:
        lowering, emit = self._lowering, self._emit
        memory.reserve_local_memory(lowering)
        for instrument in lowering.instruments:
            instrument.begin()
        blocks = {block.rank: block for block in lowering.program.blocks}
        last = max(*blocks, *self._divergence.headers, 0)
        for rank in range(last + 1):
            emit.place(self._labels[rank])
            if rank in blocks:
                self._block(blocks[rank])
            else:
                self._latch(rank, self._divergence.headers[rank])
        emit.place(self._labels[last + 1])
        emit.effect(END)
        for instrument in lowering.instruments:
            instrument.end()

    def _block(self, block: BasicBlock) -> None:
        lowering, emit = self._lowering, self._emit
        lowering.block, lowering.mask, self._meetings[block] = block, lowering.present, emit.meetings
        if block.rank in self._divergence.masked:
            lowering.mask, immediates = Plane(1, True), (self._span, self._labels[block.rank + 1])
            code = routine(control.gather_pending, emit.wave)
            lowering.mask.origin = emit.add(Instruction(code, [lowering.mask], [self._pending_at(block)], immediates))
            if isinstance(block.end, Wait):  # the interpreter sees to waves that are apart at a barrier
                emit.stop_if_any(emit.both(lowering.present, emit.invert(lowering.mask)))
            emit.span = self._span
        lowering.visits[flag := emit.flag()] = block
        enter = emit.add(Instruction(routine(control.enter)))
        for step in block.steps:
            lower_step(lowering, step)
        for instrument in lowering.instruments:
            instrument.before(block.end)
        if isinstance(block.end, Wait) and not any(isinstance(step, Arrive) for step in block.steps):
            emit.stop_if_any(lowering.mask)
        self._keep_escaping(block)
        if self._divergence.parts(block):
            self._part(block)
        else:
            self._jump(block)
        steps = STEPS_PER_BLOCK + sum(not isinstance(step, Annotation) for step in block.steps)
        enter.immediates = FLAGS + flag, steps, steps + emit.work
        emit.span, emit.work = None, 0

    def _keep_escaping(self, block: BasicBlock) -> None:
        """Later trips must not overwrite what the lanes that have left computed."""
        for value in (step.result for step in block.steps if step.result in self._divergence.escaping):
            for shadow in self._following(value) if value and self._lowering.known(value) is None else ():
                sources, shadow[value] = shadow[value], [Plane(plane.width, True) for plane in shadow[value]]
                for variable, source in zip(shadow[value], sources):
                    self._emit.assign(variable, source, self._lowering.mask)

    def _jump(self, block: BasicBlock) -> None:
        emit, edges = self._emit, block.end.edges
        if isinstance(block.end, Branch):
            otherwise = Instruction(None)
            emit.jump_unless_any(self._lowering.one(block.end.operands[0]), otherwise)
            self._take(edges[0], falls_through=False)
            emit.place(otherwise)
        if edges:
            self._take(edges[-1], falls_through=edges[-1].rank == block.rank + 1)
        else:
            emit.effect(END)

    def _take(self, edge: Edge, *, falls_through: bool) -> None:
        self._pass(self._copies(edge), None)
        if edge.target.rank in self._divergence.masked:
            self._emit.assign(self._pending_at(edge.target), self._lowering.present)
        if not falls_through:
            self._emit.effect(routine(control.jump), immediates=[self._labels[edge.rank]])

    def _part(self, block: BasicBlock) -> None:
        emit, masks = self._emit, [self._lowering.mask]
        if isinstance(block.end, Branch):
            condition = self._settled(self._lowering.one(block.end.operands[0]))
            masks = [emit.both(masks[0], each) for each in (condition, emit.invert(condition))]
        for edge, mask in zip(block.end.edges, masks):
            self._pass(self._copies(edge), mask)
            if edge.target.rank in self._divergence.masked:
                pending = self._pending_at(edge.target)
                emit.assign(pending, emit.either(pending, mask))

    def _latch(self, rank: int, header: BasicBlock) -> None:
        emit = self._emit
        if rank in self._divergence.masked:
            emit.jump_unless_any(self._pending_at(header), self._labels[rank + 1])
        if emit.meetings > self._meetings[header]:  # so that the workgroups of a batch make their trips together
            emit.meet()
        emit.effect(routine(control.repeat), immediates=[self._labels[header.rank]])

    def _copies(self, edge: Edge) -> Iterator[tuple[Plane, Plane]]:
        for source, parameter in zip(edge.sources, edge.parameters):
            for shadow in self._following(parameter):
                if parameter not in shadow:
                    is_varying = self._divergence.varies(parameter) or shadow is not self._lowering.values
                    shadow[parameter] = [Plane(plane.width, is_varying) for plane in shadow[source]]
                yield from zip(shadow[parameter], shadow[source])

    def _pass(self, copies: Iterator[tuple[Plane, Plane]], mask: Plane | None) -> None:
        """All at once, though one parameter may be the source of another."""
        pairs = [(variable, source) for variable, source in copies if variable is not source]
        assigned = {variable for variable, _ in pairs}
        pairs = [(variable, self._settled(source) if source in assigned else source) for variable, source in pairs]
        for variable, source in pairs:
            self._emit.assign(variable, source, mask)

    def _settled(self, plane: Plane) -> Plane:
        """What it holds now, even if it is a variable."""
        is_variable = plane.origin is None and plane.constant is None
        return self._emit.compute(integers.copy, plane.width, [plane]) if is_variable else plane

    def _following(self, value: Value) -> list[Shadow]:
        return [shadow for shadow in self._shadows if shadow.follows(value)]

    def _pending_at(self, block: BasicBlock) -> Plane:
        """It is empty whenever a workgroup starts."""
        if block not in self._pending:
            self._pending[block] = Plane(1, True, place=self._emit.reserve(self._emit.lanes))
        return self._pending[block]
