"""What the kernel tells its compiler and must keep to: assumptions, assertions and alignments."""

from __future__ import annotations

import numpy as np

from simgpu.checks.reporting import Culprits
from simgpu.engine.batch import Group
from simgpu.engine.memory import accesses
from simgpu.engine.observer import Action, Observer
from simgpu.machine.targets import WIDEST_ACCESS
from simgpu.program.ssa import Step
from simgpu.program.steps import Atomic, MemoryStep, Require

_UNNEEDED = f"it is aligned to {WIDEST_ACCESS} bytes, which is all that any instruction needs"


class Assumptions(Observer):
    def before(self, step: Step) -> Action | None:
        if isinstance(step, Require):
            return lambda group: _check_requirement(step, group)
        if isinstance(step, MemoryStep) and _alignment(step) > 1:
            return _alignment_check(step)
        return None


def _check_requirement(step: Require, group: Group) -> None:
    broken = ~group.values[step.operands[0].slot]
    if broken.any() and (culprits := Culprits.among(group, broken)):
        group.batch.launch.findings.add(culprits.finding(group, step, step.kind, step.message))


def _alignment(step: MemoryStep) -> int:
    """An atomic is always promised to be aligned to its size."""
    return max(step.alignment, step.size & -step.size) if isinstance(step, Atomic) else step.alignment


def _alignment_check(step: MemoryStep) -> Action | None:
    """Buffers are taken to start on a multiple of any alignment."""
    offset, descriptor, low_bits = step.pointer.offset, step.pointer.descriptor, _alignment(step) - 1
    terms = [offset] if descriptor is None else [offset, descriptor.start]
    slots = [term.slot for term in terms if term.constant is None or (term.constant & low_bits).any()]

    def check(group: Group) -> None:
        if not any(int(np.bitwise_or.reduce(group.values[slot], axis=None)) & low_bits for slot in slots):
            return
        launch = group.batch.launch
        for access in accesses(step, group):
            pieces = step.size // access.size  # a buffer descriptor may cut an access up
            active = np.broadcast_to(access.active, access.active.shape[:-1] + access.offsets.shape[-1:])
            offsets, active = access.offsets[..., ::pieces], active[..., ::pieces]
            needed = offsets & low_bits & (WIDEST_ACCESS - 1) != 0
            for wrong, findings, advice in (
                (active & needed, launch.findings, ""),
                (active & ~needed & (offsets & low_bits != 0), launch.notes, _UNNEEDED),
            ):
                if culprits := Culprits.among(group, wrong):
                    at = int(culprits.pick(offsets)[culprits.pick(wrong).argmax()])
                    message = (
                        f"it {step.verb} {access.storage.buffer.element_at(at)} at byte {at}, "
                        f"which breaks its promise of {low_bits + 1}-byte alignment"
                    )
                    findings.add(culprits.finding(group, step, "out-of-bounds", message, advice))

    return check if slots else None
