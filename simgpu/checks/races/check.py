"""The race check as a whole: what it watches during a launch, and the reruns that settle what that leaves open."""

from dataclasses import replace
from typing import NamedTuple

from simgpu.checks.races import wording
from simgpu.checks.races.detector import Detector, FullDetector
from simgpu.checks.races.flags import find_flag_stores
from simgpu.checks.races.ledger import NOTE, Ledger
from simgpu.checks.races.reach import harmless
from simgpu.checks.races.rerun import Rerun, variable_extents
from simgpu.checks.races.screen import Screen
from simgpu.checks.races.sites import Sites
from simgpu.engine.launch import Launch
from simgpu.engine.observer import Observer
from simgpu.errors import Finding
from simgpu.program.buffers import Space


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
        launch, ledger = self._launch, self._ledger
        is_shared = any(each.is_shared for each in self.screen.sharing.values())
        if self._is_concluded or not (is_shared or ledger.races or ledger.excused):
            return
        self._is_concluded = True
        with self.screen.undo.rewound():
            rerun = Rerun(launch, self._sites, launch.workgroups)
            has_flag_stores = find_flag_stores(rerun)
            if is_shared or (ledger.races and (self._sites.flags or has_flag_stores)):
                ledger = self._examine(rerun)
            verdict = self._judge(ledger, rerun)
            hidden = self._hidden_by_equal_values(ledger, rerun, verdict)
        for fault in verdict.faults + hidden.faults:
            launch.findings.add(fault)
        for note in verdict.notes + hidden.notes:
            if all(note.line != fault.line for fault in hidden.faults):
                launch.notes.add(note)

    def _examine(self, rerun: Rerun) -> Ledger:
        """Looks for races in full."""
        ledger, known = Ledger(), variable_extents(self._launch, self._sites)
        detector = FullDetector(self._launch, self._sites, ledger, self.screen.sharing, known)
        rerun([detector.waits, detector])
        detector.compare_workgroups()
        return ledger

    def _judge(self, ledger: Ledger, rerun: Rerun) -> _Verdict:
        verdict, excused = _Verdict([], []), harmless(ledger, rerun)
        for key, race in ledger.races.items():
            if key not in excused:
                finding = wording.finding(race, self._launch.geometry, self._sites)
                (verdict.notes if key.verdict == NOTE else verdict.faults).append(finding)
        return verdict

    def _hidden_by_equal_values(self, ledger: Ledger, rerun: Rerun, known: _Verdict) -> _Verdict:
        """Accesses that met equal values are harmless if they do so on other inputs too."""
        faulty, noted = ({finding.line for finding in findings} for findings in known)
        if not (lines := ledger.excused.keys() - faulty):
            return _Verdict([], [])
        rerun = rerun.only([id for line in lines for pair in ledger.excused[line] for id in pair]).with_other_inputs()
        trial = self._examine(rerun)
        trial.races = {
            key: race
            for key, race in trial.races.items()
            if key.line not in faulty and not lines.isdisjoint((race.earlier.site.line, race.later.site.line))
        }
        faults, notes = self._judge(trial, rerun)
        faults = [replace(fault, advice=f"{wording.HIDDEN}: {fault.advice}") for fault in faults]
        return _Verdict(faults, [note for note in notes if note.line not in noted])
