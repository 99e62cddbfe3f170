"""Compares what the lanes of each matrix operation hold with what the instruction needs.

A correct kernel may permute k or the rows, pad, replicate and tile as it likes, so only what none would do is named.
"""

from simgpu.trace.diagnosis.factors import Diagnosis, factor_of
from simgpu.trace.diagnosis.operands import operand_faults
from simgpu.trace.diagnosis.results import result_faults
from simgpu.trace.origins import Origins
from simgpu.trace.records import Recording

__all__ = ["Diagnosis", "diagnose"]


def diagnose(recording: Recording, origins: Origins) -> list[Diagnosis]:
    """The first fault of each sort. Results are looked at only if the operands are in order."""
    is_wrong = any(mismatch.count for mismatch in recording.mismatches)
    if recording.mismatches and not is_wrong:
        return []
    factors = {
        position: [a, b]
        for position, step in enumerate(origins.steps)
        if step.matrix and (a := factor_of(origins, step, 0)) and (b := factor_of(origins, step, 1))
    }
    found: dict[str, Diagnosis] = {}
    for position, (a, b) in factors.items():
        for sort, message in operand_faults(a, b, is_wrong):
            found.setdefault(sort, Diagnosis(origins.line_of(origins.steps[position]), message))
    if found or not factors or any(step.memory.indirect for step in origins.steps if step.memory):
        return sorted(found.values())  # rows that are gathered or scattered by data may go anywhere
    return list(result_faults(recording, origins, factors))
