"""What the kernel tells its compiler and must keep to: assumptions, assertions and alignments."""

from __future__ import annotations

import numpy as np

from simgpu.checks.reporting import Culprits
from simgpu.engine.batch import Group
from simgpu.engine.memory import accesses
from simgpu.engine.observer import Action, Observer
from simgpu.machine.targets import WIDEST_ACCESS
from simgpu.program.dataflow import behind
from simgpu.program.opcodes import Opcode
from simgpu.program.program import Program
from simgpu.program.ssa import Step
from simgpu.program.steps import AddressOf, Atomic, MemoryStep, Pure, Require

_TAKE_LOW_BITS = (Opcode.AND, Opcode.UREM, Opcode.SREM)
_UNNEEDED = f"it is aligned to {WIDEST_ACCESS} bytes, which is all that any instruction needs"


def _aligns_itself(program: Program) -> bool:
    """Whether it looks at the low bits of an address, as a kernel does that rounds a pointer up or peels a loop."""
    if not any(isinstance(step, AddressOf) for step in program.steps):
        return False
    masks = (step for step in program.steps if isinstance(step, Pure) and step.opcode in _TAKE_LOW_BITS)
    masked = [operand for step in masks for operand in step.operands]
    sources = behind(program, masked, lambda step: step.operands if isinstance(step, Pure) else ())
    return any(isinstance(value.step, AddressOf) for value in sources)


class Assumptions(Observer):
    kinds = Require, MemoryStep

    def before(self, step: Step) -> Action | None:
        if isinstance(step, Require):
            return lambda group: _check_requirement(step, group)
        if isinstance(step, MemoryStep) and alignment_of(step) > 1:
            return _alignment_check(step)
        return None


def _check_requirement(step: Require, group: Group) -> None:
    broken = ~group.values[step.operands[0].slot]
    if broken.any() and (culprits := Culprits.among(group, broken)):
        launch, finding = (
            group.batch.launch,
            culprits.finding(group, step, step.kind, step.message, step.advice, step.related),
        )
        (launch.notes if step.is_note else launch.findings).add(finding)


def alignment_of(step: MemoryStep) -> int:
    """An atomic is always promised to be aligned to its size."""
    return max(step.alignment, step.size & -step.size) if isinstance(step, Atomic) else step.alignment


def _alignment_check(step: MemoryStep) -> Action | None:
    """Buffers are taken to start on a multiple of any alignment."""
    offset, descriptor, low_bits = step.pointer.offset, step.pointer.descriptor, alignment_of(step) - 1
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
            if launch.program.analysis(_aligns_itself):  # then it has gone by the address that the array really has
                active = active & (offsets + (access.storage.buffer.address or 0) & low_bits != 0)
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
