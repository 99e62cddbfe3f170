"""The twins of `assumptions`, `convergence` and `addresses.rows`. The engine itself stops at a divergent barrier."""

from simgpu.checks.assumptions import alignment_of
from simgpu.checks.convergence import mirrors_of
from simgpu.checks.native.routines import promises
from simgpu.engine.native.lowering import Access, Instrument
from simgpu.engine.native.memory import of_run
from simgpu.program.opcodes import Opcode
from simgpu.program.ssa import Step
from simgpu.program.steps import Matrix, Require


class Promises(Instrument):
    def before(self, step: Step) -> None:
        lowering, emit = self.lowering, self.emit
        wrong = []
        if isinstance(step, Require):
            wrong = list(map(emit.invert, lowering.values[step.operands[0]]))
        elif isinstance(step, Matrix):
            for operand, mirror in zip(step.operands, mirrors_of(step)):
                if mirror is not None:
                    planes = lowering.values[operand]
                    wrong += [emit.integer(Opcode.XOR, each, emit.permute(each, mirror[None])) for each in planes]
        if wrong:
            emit.stop_if_any(emit.both(lowering.active(step), emit.nonzero(wrong)))

    def access(self, access: Access) -> None:
        step, offsets, emit = access.step, access.offsets, self.emit
        alignment = min(alignment_of(step), 1 << 30)
        if alignment > 1 and (
            offsets.constant is None or (offsets.constant[offsets.constant < 1 << 31] % alignment).any()
        ):
            emit.check(promises.is_aligned, [offsets], alignment)
        for subscript in step.subscripts:
            index, size = (of_run(self.lowering, each, access.run) for each in (subscript.index, subscript.size))
            emit.check(promises.stays_in_row, [index, size, offsets], subscript.length)
