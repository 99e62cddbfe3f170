"""The race check as a whole: what it watches during a launch, and the reruns that settle what that leaves open."""

from collections.abc import Container, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from simgpu.checks.races import wording
from simgpu.checks.races.blame import harmless, innocent_reads
from simgpu.checks.races.detector import Detector, FullDetector
from simgpu.checks.races.flags import find_flag_accesses
from simgpu.checks.races.footprint import Footprint
from simgpu.checks.races.ledger import IF_IT_MATTERS, NOTE, Ledger, Race, RaceKey
from simgpu.checks.races.rerun import Rerun, variable_extents
from simgpu.checks.races.screen import Screen, Sharing
from simgpu.checks.races.sites import AccessSite, Extent, Sites
from simgpu.checks.races.symmetry import are_workgroups_alike
from simgpu.engine.findings import Findings
from simgpu.engine.launch import Launch
from simgpu.engine.observer import Observer
from simgpu.errors import Finding
from simgpu.program.buffers import Space

_SAMPLE = 8  # workgroups from each end of the grid, where all are alike


class _Verdict(NamedTuple):
    faults: list[Finding]
    notes: list[Finding]


class RaceCheck(Observer):
    """A launch runs all its `observers`. They watch LDS exactly, and screen global memory."""

    def __init__(self, launch: Launch) -> None:
        self._launch, self._sites, self._ledger = launch, Sites(launch), Ledger()
        self.screen = Screen(launch, self._sites, self._ledger)
        self._detector = Detector(launch, self._sites, self._ledger) if self._sites.within(Space.LDS) else None
        self._is_concluded = False

    @property
    def observers(self) -> list[Observer]:
        return [self, self.screen, *([self._detector.waits, self._detector] if self._detector else [])]

    def finish(self) -> None:
        """It may also be called if the launch ended early, and more than once."""
        launch, ledger, sites = self._launch, self._ledger, self._sites
        is_shared = any(each.is_shared for each in self.screen.sharing.values())
        if self._is_concluded or not (is_shared or ledger.races or ledger.excused):
            return
        self._is_concluded = True
        with self.screen.undo.rewound():
            inquiry = _Inquiry(Rerun(launch, sites, launch.workgroups), self.screen.sharing)
            has_flag_accesses = find_flag_accesses(inquiry.rerun)
            if is_shared or (ledger.races and (sites.flags or has_flag_accesses)):
                ledger = inquiry.examine(inquiry.rerun)
            faults, notes = inquiry.conclude(ledger)
            if sites.flags and inquiry.has_ended and not faults and not launch.findings.sorted():
                faults = _in_contrary_order(inquiry.rerun, self.screen.sharing)
        for fault in faults:
            launch.findings.add(fault)
        for note in notes:
            launch.notes.add(note)


def _in_contrary_order(rerun: Rerun, sharing: Mapping[Extent, Sharing]) -> list[Finding]:
    """Atomics may have put accesses in order by luck, or kept waves from a deadlock or from a stray address."""
    rerun, findings = replace(rerun, is_contrary=True), Findings()
    # Waves mostly share what they did in the first order. A screen in the same run says whether they do.
    screen, inquiry = Screen(rerun.launch, rerun.sites, Ledger()), _Inquiry(rerun, sharing)
    ledger = inquiry.examine(replace(rerun, others=[screen], findings=findings))
    if not all(sharing[extent].covers(own) for extent, own in screen.sharing.items()):
        inquiry = _Inquiry(rerun, screen.sharing)
        ledger = inquiry.examine(rerun)
    faults = inquiry.conclude(ledger).faults + findings.sorted()
    return [_prefaced(wording.CONTRARY, fault) for fault in faults]


class _Inquiry:
    """Into one order of the atomics."""

    def __init__(self, rerun: Rerun, sharing: Mapping[Extent, Sharing]) -> None:
        self.rerun, self._sharing = rerun, sharing
        self._launch, self._sites = rerun.launch, rerun.sites
        self.has_ended = False  # it has examined the launch itself, to its end

    def examine(self, rerun: Rerun, footprint: Footprint | None = None, ignored: Container[AccessSite] = ()) -> Ledger:
        """Looks for races in full."""
        ledger, known = Ledger(), variable_extents(self._launch, self._sites)
        detector = FullDetector(self._launch, self._sites, ledger, self._sharing, known)
        detector.footprint, detector.ignored = footprint, ignored
        has_ended = rerun([detector.waits, detector, *([footprint.limit()] if footprint else [])])
        self.has_ended |= has_ended and rerun is self.rerun
        detector.compare_workgroups()
        return ledger if has_ended or not footprint else Ledger()

    def conclude(self, ledger: Ledger) -> _Verdict:
        """Accesses that met equal values are harmless if they do so on other inputs too."""
        faults, notes = self._judge(ledger, self.rerun)
        hidden: list[Finding] = []
        lines = ledger.excused.keys() - {fault.line for fault in faults}
        for rerun, footprint in self._trials(ledger, lines) if lines else ():
            trial, faulty = self.examine(rerun, footprint), {fault.line for fault in faults + hidden}
            trial.races = {
                key: race
                for key, race in trial.races.items()
                if key.line not in faulty and not lines.isdisjoint((race.earlier.site.line, race.later.site.line))
            }
            found, noted = self._judge(trial, rerun, footprint), {note.line for note in notes}
            hidden += [_prefaced(wording.HIDDEN, fault) for fault in found.faults]
            notes += [note for note in found.notes if note.line not in noted]
        return _Verdict(faults + hidden, [note for note in notes if all(note.line != each.line for each in hidden)])

    def _trials(self, ledger: Ledger, lines: set[int]) -> Iterator[tuple[Rerun, Footprint | None]]:
        workgroups = [sorted(ledger.excused[line]) for line in lines]
        if (
            max(map(len, workgroups)) > 2 * _SAMPLE
            and not ledger.excuses_strangers
            and are_workgroups_alike(self._launch)
        ):
            workgroups = [ids[:_SAMPLE] + ids[-_SAMPLE:] for ids in workgroups]
        rerun = self.rerun.only(id for ids in workgroups for id in ids)
        yield rerun.with_other_inputs(), None
        extents = [extent for extent in self._sites.extents if any(site.line in lines for site in extent.sites)]
        if nudged := list(rerun.with_other_integers(extents)):
            rerun([footprint := Footprint(extents)])
            yield from ((each, footprint) for each in nudged)

    def _judge(self, ledger: Ledger, rerun: Rerun, footprint: Footprint | None = None) -> _Verdict:
        verdict = _Verdict([], [])
        for key, race in self._harmful(ledger, rerun, footprint).items():
            finding = wording.finding(race, self._launch.geometry, self._sites)
            (verdict.notes if key.verdict == NOTE else verdict.faults).append(finding)
        return verdict

    def _harmful(self, ledger: Ledger, rerun: Rerun, footprint: Footprint | None) -> dict[RaceKey, Race]:
        """A harmless read may stand in the ledger for a harmful one. A rerun that ignores it finds the other."""
        excused = harmless(ledger, rerun)
        races = {key: race for key, race in ledger.races.items() if key not in excused}
        guilty = {key for key in races if key.verdict == IF_IT_MATTERS}
        if not (innocent := innocent_reads(ledger, guilty, rerun)):
            return races
        extents = {read.extent for read in innocent}
        lines = {(key.extent, key.line) for key in guilty if key.extent in extents}
        again = self.examine(rerun, footprint, innocent).races

        def is_reopened(key: RaceKey) -> bool:
            return key.verdict == IF_IT_MATTERS and (key.extent, key.line) in lines and key not in excused

        kept = {key: race for key, race in races.items() if not is_reopened(key)}
        return kept | {key: race for key, race in again.items() if is_reopened(key)}


def _prefaced(preface: str, finding: Finding) -> Finding:
    return replace(finding, advice=f"{preface}: {finding.advice}" if finding.advice else preface)
