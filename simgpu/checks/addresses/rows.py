"""An index that is outside its dimension often lands on another element of the same buffer.

Compilers load past the end of a row on purpose, and then drop what they should not have read. So such a store gets its
note at once, but a load only when one of those elements is used.
"""

from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from simgpu.checks.reporting import Culprits
from simgpu.engine.batch import Group
from simgpu.engine.launch import Launch
from simgpu.engine.memory import accesses
from simgpu.engine.observer import Action, Observer
from simgpu.engine.tags import through_move
from simgpu.errors import Site
from simgpu.numerics.dtypes import Array
from simgpu.numerics.integers import greatest, least
from simgpu.program.dataflow import flow, moved
from simgpu.program.program import Program
from simgpu.program.ssa import Step, Value
from simgpu.program.steps import Annotation, Load, MemoryStep, Move, Subscript
from simgpu.program.values import THREAD_AXES

# The tag of an element that lay outside its row. `step` counts from 1, so zeros say nothing.
_STRAY = np.dtype([("step", "i4"), ("axis", "i4"), ("buffer", "i4"), ("offset", "i8"), ("index", "i8"), ("size", "i8")])
_ADVICE = "the access is inside the buffer, so it lands on another element"


def _subscripted(program: Program) -> dict[MemoryStep, int]:
    steps = (step for step in program.steps if isinstance(step, MemoryStep) and step.subscripts)
    return {step: number for number, step in enumerate(steps, 1)}


def _loaded(program: Program) -> set[Value]:
    """The values that may hold such elements."""
    loads = {step.result: (True,) for step in program.analysis(_subscripted) if isinstance(step, Load)}
    return set(flow(program, loads, moved)) if loads else set()


class Rows(Observer):
    def start(self, launch: Launch) -> None:
        self._numbers, self._loaded = launch.program.analysis(_subscripted), launch.program.analysis(_loaded)

    def before(self, step: Step) -> Action | None:
        if isinstance(step, Annotation) or self._loaded.isdisjoint(step.operands):
            return None
        used = [value.slot for value in step.operands[len(moved(step)) :] if value in self._loaded]

        def follow(group: Group) -> None:
            if shadow := group.shadows[self]:
                for slot in shadow.keys() & used:
                    self._note(step, group, shadow[slot])
                own = [shadow.get(value.slot) for value in step.operands]
                tags = through_move(step, own, group.operands(step)) if isinstance(step, Move) else None
                if tags is not None and step.result and tags["step"].any():
                    shadow[step.result.slot] = tags

        return follow

    def after(self, step: Step) -> Action | None:
        if not isinstance(step, MemoryStep) or not step.subscripts:
            return None

        def check(group: Group) -> None:
            values = group.values
            for subscript in step.subscripts:
                may_stray = greatest(values[subscript.index.slot]) + subscript.length > least(
                    values[subscript.size.slot]
                )
                if may_stray and (tags := self._strays(step, group, subscript)).size:
                    return self._found(step, group, tags)

        return check

    def _found(self, step: MemoryStep, group: Group, tags: Array) -> None:
        if isinstance(step, Load):
            group.shadows[self][step.result.slot] = tags.reshape(tags.shape[:THREAD_AXES] + step.result.shape)
        else:
            self._note(step, group, tags)

    def _strays(self, step: MemoryStep, group: Group, subscript: Subscript) -> Array:
        """`[workgroup, wave, lane, element]`; empty if no element that is really accessed is one."""
        elements = prod((step.result or step.values[0]).shape)

        def by_element(per_run: Array) -> Array:
            flat = per_run.reshape(*per_run.shape[:THREAD_AXES], -1)
            return flat.take(np.arange(elements) * flat.shape[-1] // elements, axis=-1)

        index, size = (by_element(group.values[each.slot]).view(np.int64) for each in (subscript.index, subscript.size))
        index = index + np.arange(elements) * subscript.length * step.runs // elements % subscript.length
        tags = np.zeros(0, _STRAY)
        for access in accesses(step, group):
            outside = by_element(access.active) & ((index < 0) | (index >= size))
            if outside.any():
                offsets = (
                    by_element(access.offsets) + np.arange(elements) * step.size * step.runs // elements % access.size
                )
                tags = tags if tags.size else np.zeros((*group.batch.shape, elements), _STRAY)
                fields: tuple[Any, ...] = (
                    self._numbers[step],
                    subscript.axis,
                    access.storage.buffer.id,
                    offsets,
                    index,
                    size,
                )
                for name, field in zip(_STRAY.names or (), fields):
                    np.copyto(tags[name], field, where=outside)
        return tags

    def _note(self, user: Step, group: Group, tags: Array) -> None:
        if culprits := Culprits.among(group, tags["step"]):
            own = np.ravel(culprits.pick(tags))
            number, axis, buffer, offset, index, size = own[(own["step"] != 0).argmax()].item()
            step, launch = list(self._numbers)[number - 1], group.batch.launch
            element = launch.memory.buffers[buffer].element_at(offset)
            message = (
                f"it {step.verb} {element}, but its index {index} is outside dimension {axis}, whose size is {size}"
            )
            note = culprits.finding(group, user, "out-of-bounds", message, _ADVICE)
            if user is not step:
                read = Site(step.location.line, "it is read here", callers=step.callers)
                note = replace(note, line=read.line, sites=(read, *note.sites))
            launch.notes.add(note)
