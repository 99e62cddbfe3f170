"""Records a trace by running workgroups again, alone, on the buffers as they were before the launch.

The launch itself then goes at full speed, and the workgroup to record can be chosen once its outcome is known.
"""

import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from simgpu.checks.undefined.observer import UndefinedValues
from simgpu.engine import dispatch
from simgpu.engine.device import DeviceMemory
from simgpu.engine.launch import Launch
from simgpu.errors import Finding, InputError
from simgpu.frontends.protocol import Frontend
from simgpu.positions import SourceFiles, own_position
from simgpu.runtime.cache import ProgramCache
from simgpu.trace import archive, records
from simgpu.trace.capture import Full
from simgpu.trace.elsewhere import to_blame
from simgpu.trace.inference import infer_types
from simgpu.trace.journal import Journal
from simgpu.trace.launch import WrongElements, mismatch_of, named_buffers, remark_of
from simgpu.trace.origins import Origins
from simgpu.trace.quotes import quotes_of
from simgpu.trace.recorder import Recorder

MAX_WORKGROUPS = 8  # of those at fault, and of those that `only_workgroups` names
MAX_RUNS = 1 << 20  # of bytes with one writer, in a buffer
_CONTEXT_LINES = 3


@dataclass
class Replay:
    launch: Launch
    journal: Journal
    frontend: Frontend
    programs: ProgramCache
    chosen: bool  # the caller named the workgroups
    findings: list[Finding]
    notes: list[Finding]
    suppressed: list[Finding]
    name: str = ""  # of the kernel, if the program's source spells it otherwise than its file

    def record(
        self, path: str | os.PathLike[str], wrong: Sequence[WrongElements] = (), command: Sequence[str] = ()
    ) -> records.Recording:
        """`command` makes the launch again, and takes `--only-workgroups` and `--trace`."""
        launch, source, findings = self.launch, self.frontend.source, self.findings
        program, values = self.programs.bind(launch.inputs, observed=True, traced=True)
        traced, geometry = partial(Launch, program, launch.inputs, values), launch.geometry
        memory, remarks = traced([]).memory, findings + self.notes + self.suppressed
        buffers, writers = named_buffers(memory.buffers, launch.inputs), self._writers(memory)
        mismatches = [mismatch_of(memory.buffers, each) for each in wrong]
        guilty = [id for each in findings for id in _workgroups_of(each)]
        mistaken = [id for each in mismatches for id in to_blame(each, buffers[each.buffer], writers)]
        at_fault = list(dict.fromkeys(guilty[:1] + mistaken + guilty))[:MAX_WORKGROUPS]
        usual = list(launch.workgroups[: MAX_WORKGROUPS if self.chosen else 0 if at_fault else 1])
        with self.journal.log.rewound():
            chosen = dict.fromkeys(at_fault + usual)
            workgroups = [_run_again(traced([id]), launch.workgroups, buffers) for id in chosen]
        lines = [*self.frontend.lines] + [op.line for each in workgroups for op in each.operations]
        lines += [each.line for each in remarks] + [site.line for each in remarks for site in each.sites]
        positions = {line: at for line in set(lines) if line and (at := own_position(source.frames_at(line)))}
        first, last = max(min(filter(None, lines), default=1) - _CONTEXT_LINES, 1), max(lines) + _CONTEXT_LINES
        recording = records.Recording(
            entry=self.name or self.frontend.name,
            target=program.target.name,
            grid=list(geometry.grid),
            block=list(geometry.block),
            wave=geometry.wave,
            file=os.path.basename(source.name or ""),
            first_line=first,
            lines=source.lines(range(first, last + 1)),
            buffers=buffers,
            workgroups=workgroups,
            remarks=[remark_of(each, each not in findings, each in self.suppressed) for each in remarks],
            mismatches=mismatches,
            quotes=quotes_of(positions, SourceFiles(source.name)),
            writers=writers,
            is_partial=len(launch.workgroups) < geometry.workgroups,
            command=shlex.join(command),
        )
        archive.write(recording, path)
        return recording

    def _writers(self, memory: DeviceMemory) -> list[records.Writers]:
        """Every view into an allocation has a buffer of the allocation's name. The first stands for them all."""
        firsts = {each.buffer.name: (id, each) for id, each in reversed(memory.storages.items())}
        return [
            records.Writers(id, starts[:MAX_RUNS], ends[:MAX_RUNS], ids[:MAX_RUNS], len(ids) <= MAX_RUNS)
            for id, storage in reversed(firsts.values())
            for starts, ends, ids in self.journal.writers(storage.address, storage.buffer.size)
        ]


def _workgroups_of(finding: Finding) -> list[int]:
    return [finding.workgroup, *(site.moment.workgroup for site in finding.sites if site.moment)]


def _run_again(launch: Launch, company: Sequence[int], buffers: list[records.Named]) -> records.Workgroup:
    """Should it wait for other workgroups, those of `company` run too, unrecorded."""
    (id,) = launch.workgroups
    workgroup, journal = records.Workgroup(id, launch.geometry.workgroup_name(id)), Journal()
    definedness = UndefinedValues()
    observers = [journal, definedness, recorder := Recorder(workgroup, definedness)]
    launch.memory.allocations.clear()  # what the heap knows to have been written must stay as the launch left it
    try:
        workgroup.complete = dispatch.run(launch, observers, company=dispatch.Company(company, [journal]))
    except (Full, InputError):  # what was recorded until then shows why
        workgroup.complete = False
    finally:
        journal.log.undo()
    recorder.close()
    infer_types(Origins(buffers, workgroup))
    return workgroup
