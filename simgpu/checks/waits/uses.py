"""A read is complete once its value is used. Finds the uses, past whatever only moves bits."""

from collections.abc import Iterable

from simgpu.checks.waits.streams import Streams
from simgpu.program.dataflow import flow
from simgpu.program.opcodes import Opcode
from simgpu.program.program import Program
from simgpu.program.ssa import Step, Value
from simgpu.program.steps import Defined, Finished, Move, Repack, Require


class Uses:
    """At run time, a value that holds bits of reads is tagged with the number of the newest."""

    def __init__(self, program: Program, streams: Streams) -> None:
        """It follows the reads that have streams of their own."""
        seeds: dict[Value, list[int]] = {}
        for read, stream in streams.own:
            if read.result:
                seeds.setdefault(read.result, []).append(stream)
        self.reads = {value.step for value in seeds}
        self._streams = flow(program, seeds, _carried) if seeds else {}
        self._first_uses: dict[Step, list[Value]] = {}
        for block in program.blocks:
            seen: set[Value] = set()
            for step in filter(self.concerns, (*block.steps, block.end)):
                used = [each for each in _used(step) if each in self._streams and each not in seen]
                if used:
                    self._first_uses[step] = used
                    seen.update(used)

    def concerns(self, step: Step) -> bool:
        return not self._streams.keys().isdisjoint(step.operands)

    def carried_by(self, step: Step) -> list[int]:
        """The slots whose tags pass to the step's result."""
        return [operand.slot for operand in _carried(step) if operand in self._streams]

    def used_by(self, step: Step) -> list[tuple[int, list[int]]]:
        """The slots that the step uses, each with the streams of the reads that it may hold."""
        return [(operand.slot, sorted(self._streams[operand])) for operand in self._first_uses.get(step, ())]


def _carried(step: Step) -> tuple[Value, ...]:
    """A select or an exchange between lanes is an instruction, unless it is part of the load itself."""
    if isinstance(step, Move):
        source = step.operands[0].step
        is_instruction = step.across_lanes or step.opcode is Opcode.SELECT
        return (
            () if is_instruction and not (source and source.location is step.location) else step.operands[: step.moved]
        )
    return step.operands if isinstance(step, Repack) else ()


def _used(step: Step) -> Iterable[Value]:
    return () if isinstance(step, Finished | Require | Defined) else step.operands[len(_carried(step)) :]
