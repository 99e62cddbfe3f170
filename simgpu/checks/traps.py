"""A trap stops the whole launch on a GPU. Here other lanes go on, and what they then miss is no fault of theirs."""

from dataclasses import replace

from simgpu.checks.convergence import DIVERGENT
from simgpu.engine.launch import Launch

_DOUBT = "lanes of this workgroup have trapped, and this may only follow from that"


def excuse_aftermath(launch: Launch) -> None:
    """What may also be why a lane trapped stays as a note. Barriers that are out of step order nothing."""
    later = [finding for finding in launch.findings.sorted() if finding.workgroup in launch.trapped]
    doubtful = {"uninitialized", *(["race"] if any(finding.kind == DIVERGENT for finding in later) else [])}
    for finding in later:
        if finding.kind in (DIVERGENT, "inactive-lanes", *doubtful):
            launch.findings.remove(finding)
        if finding.kind in doubtful:
            launch.notes.add(replace(finding, advice=_DOUBT))
