"""Records a trace by running workgroups again, alone, on the buffers as they were before the launch.

The launch itself then goes at full speed, and the workgroup to record can be chosen once its outcome is known.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from simgpu.engine import dispatch
from simgpu.engine.launch import Launch
from simgpu.errors import InputError
from simgpu.frontends.protocol import Frontend
from simgpu.frontends.source import Source
from simgpu.numerics.dtypes import Array
from simgpu.positions import SourceFiles, own_position
from simgpu.program.buffers import Buffer
from simgpu.program.inputs import Memory
from simgpu.runtime.cache import ProgramCache
from simgpu.trace import archive, records
from simgpu.trace.journal import Journal
from simgpu.trace.recorder import Full, Recorder

MAX_WORKGROUPS = 8  # of those that `only_workgroups` names
MAX_MISMATCHES = 1 << 20
_CONTEXT_LINES = 3
_SOURCE_WIDTH = 400


class WrongElements(NamedTuple):
    argument: int
    got: Array
    expected: Array
    wrong: Array


@dataclass
class Replay:
    launch: Launch
    journal: Journal
    frontend: Frontend
    programs: ProgramCache
    chosen: bool  # the caller named the workgroups

    def record(self, path: str | os.PathLike[str], wrong: Sequence[WrongElements] = ()) -> records.Recording:
        launch, source, findings = self.launch, self.frontend.source, self.launch.findings.sorted()
        program, values = self.programs.bind(launch.inputs, observed=True, traced=True)
        traced, geometry = partial(Launch, program, launch.inputs, values), launch.geometry
        buffers = traced([]).memory.buffers
        at_fault = [finding.workgroup for finding in findings[:1]] + self._first_writer(wrong)
        usual = list(launch.workgroups[: MAX_WORKGROUPS if self.chosen else 0 if at_fault else 1])
        with self.journal.log.rewound():
            workgroups = [_run_again(traced([id]), launch.workgroups) for id in dict.fromkeys(at_fault + usual)]
        lines = [*self.frontend.lines] + [op.line for each in workgroups for op in each.operations]
        first, last = max(min(filter(None, lines), default=1) - _CONTEXT_LINES, 1), max(lines) + _CONTEXT_LINES
        recording = records.Recording(
            entry=self.frontend.name,
            target=program.target.name,
            grid=list(geometry.grid),
            block=list(geometry.block),
            wave=geometry.wave,
            file=os.path.basename(source.name or ""),
            first_line=first,
            lines=source.lines(range(first, last + 1)),
            buffers=_named(buffers),
            workgroups=workgroups,
            remarks=[
                records.Remark(each.kind, each.line, each.message, each.advice, each not in findings)
                for each in findings + launch.notes.sorted()
            ],
            mismatches=[_mismatch(buffers, each) for each in wrong],
            sources=_sources(source, sorted({*lines, *(each.line for each in findings)})),
        )
        archive.write(recording, path)
        return recording

    def _first_writer(self, wrong: Sequence[WrongElements]) -> list[int]:
        """The workgroup that wrote the first wrong element, if any did."""
        for each in wrong:
            if each.wrong.any() and isinstance(memory := self.launch.inputs.arguments[each.argument], Memory):
                offset = (memory.offset or 0) + int(each.wrong.argmax()) * each.got.itemsize
                writer = self.journal.writer_of(memory.bytes.ctypes.data + offset)
                return [] if writer is None else [writer]
        return []


def _sources(source: Source, lines: Sequence[int]) -> list[records.SourceLine]:
    files, positions = SourceFiles(source.name), {line: own_position(source.frames_at(line)) for line in lines if line}
    return [
        records.SourceLine(line, str(position), files.text_at(position)[:_SOURCE_WIDTH])
        for line, position in positions.items()
        if position
    ]


def _named(buffers: list[Buffer]) -> list[records.Named]:
    named = [
        records.Named(each.name, "private" if each.scratch else each.space.value, list(each.shape), each.element_bits)
        for each in buffers
    ]
    # Arguments that overlap keep their distances. The gaps between the others close, so that no address is recorded.
    arguments = sorted((each.address or 0, each.size, each.id) for each in buffers if each.argument is not None)
    end = gaps = 0
    for address, size, id in arguments:
        gaps += max(address - end, 0)
        end = max(end, address + size)
        if sum(address < other + length and other < address + size for other, length, _ in arguments) > 1:
            named[id].start = address - gaps
    return named


def _run_again(launch: Launch, company: Sequence[int]) -> records.Workgroup:
    """Should it wait for other workgroups, those of `company` run too, unrecorded."""
    (id,) = launch.workgroups
    workgroup, journal = records.Workgroup(id, launch.geometry.workgroup_name(id)), Journal()
    recorder = Recorder(workgroup)
    try:
        workgroup.complete = dispatch.run(launch, [journal, recorder], company=dispatch.Company(company, [journal]))
    except (Full, InputError):  # what was recorded until then shows why
        workgroup.complete = False
    finally:
        journal.log.undo()
    recorder.close()
    return workgroup


def _mismatch(buffers: list[Buffer], each: WrongElements) -> records.Mismatch:
    buffer = next(buffer for buffer in buffers if buffer.argument == each.argument)
    places = np.flatnonzero(each.wrong)
    shown = places[:MAX_MISMATCHES]
    got, expected = (values.reshape(-1)[shown].astype(np.float64) for values in (each.got, each.expected))
    return records.Mismatch(buffer.id, len(places), shown * 8 * each.got.itemsize // buffer.element_bits, got, expected)
