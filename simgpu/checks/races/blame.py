"""Which of the races with a read are faults, and which reads are to blame."""

from collections.abc import Collection, Iterable

from simgpu.checks.races.influence import Influence
from simgpu.checks.races.ledger import IF_IT_MATTERS, Ledger, RaceKey
from simgpu.checks.races.reach import Reach, suspect_reads
from simgpu.checks.races.rerun import Rerun
from simgpu.checks.races.sites import AccessSite, Kind


def harmless(ledger: Ledger, rerun: Rerun) -> set[RaceKey]:
    """The races with a read in which what is read reaches nothing. Those on one extent are judged together."""
    used = rerun.launch.program.analysis(Influence).used
    pending = {key: race.other for key, race in ledger.races.items() if key.verdict == IF_IT_MATTERS}
    # A compiler would have removed a load that nothing takes. One that is still there is meant, so it is judged.
    guilty = {
        key.extent for key, other in pending.items() if other.site.only_reads and other.site.step.result not in used
    }
    undecided = [key for key in pending if key.extent not in guilty]

    # Most races matter, and one workgroup for each extent shows it.
    examples = {key.extent: key for key in sorted(undecided, key=lambda key: -key.workgroup)}.values()
    trial = rerun.only([pending[key].workgroup for key in examples])
    if len(trial.workgroups) < len(rerun.workgroups):
        guilty = {key.extent for key in set(examples) - _harmless_among(examples, ledger, trial)}
        undecided = [key for key in undecided if key.extent not in guilty]
    if not any(key.is_between_workgroups for key in undecided):
        rerun = rerun.only([key.workgroup for key in undecided])
    return _harmless_among(undecided, ledger, rerun)


def innocent_reads(ledger: Ledger, guilty: Collection[RaceKey], rerun: Rerun) -> set[AccessSite]:
    """If a finding of those races would name a read that reaches nothing: all such reads of its extent."""
    program = rerun.launch.program
    used = program.analysis(Influence).used

    def plain(reads: Iterable[AccessSite]) -> set[AccessSite]:
        return {read for read in reads if read.kind is Kind.READ and read.step.result in used}

    shown = {key.line: key for key in sorted(guilty, key=lambda key: -key.workgroup)}.values()
    suspects = {key.extent: suspect_reads(program, key.extent, ledger.raced[key.extent]) for key in shown}
    shown_among_several = [key for key in shown if len(suspects[key.extent]) > 1]
    named = plain(ledger.races[key].other.site for key in shown_among_several)
    extents = {read.extent for read in _idle_among(named, shown_among_several, ledger, rerun)}
    idle = reads = plain(read for extent in extents for read in suspects[extent])
    for keys in (shown, guilty):  # a few workgroups clear most of the ground
        idle = _idle_among(idle, [key for key in keys if key.extent in extents], ledger, rerun)
    blamed = {read.extent for read in reads - idle}  # in the others, it takes two extents' races together
    return {read for read in idle if read.extent in blamed}


def _idle_among(reads: set[AccessSite], keys: Collection[RaceKey], ledger: Ledger, rerun: Rerun) -> set[AccessSite]:
    """Those whose values reach nothing, in the workgroups of those races."""
    if not any(key.is_between_workgroups for key in keys):
        rerun = rerun.only([key.workgroup for key in keys])
    while reads:
        reach = Reach(rerun.launch.program, rerun.sites, ledger, keys, reads)
        if not rerun([reach]):
            return set()
        if not (guilty := {read for read in reads if reach.workgroups_reached(read)}):
            break
        reads = reads - guilty
    return reads


def _harmless_among(keys: Iterable[RaceKey], ledger: Ledger, rerun: Rerun) -> set[RaceKey]:
    """Where the tags of two extents meet, one hides the other. So it asks again, without those that it has found."""
    undecided = set(keys)
    while undecided:
        reach = Reach(rerun.launch.program, rerun.sites, ledger, undecided)
        if not rerun([reach]):
            return set()
        guilty = {key for key in undecided if reach.has_reached(key)}
        undecided -= guilty
        if not guilty or reach.origins == 1:
            break
    return undecided
