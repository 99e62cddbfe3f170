"""Follows an output element back to the input elements that went into it. `page/lineage.js` is its twin."""

import heapq
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np

from simgpu.numerics.dtypes import Array
from simgpu.trace.origins import Origins
from simgpu.trace.records import Step


class Role(IntEnum):
    """How a value enters the result."""

    TERM, LEFT, RIGHT, LEFT_SCALE, RIGHT_SCALE = range(5)


@dataclass
class Lineage:
    visits: list[tuple[Step, Role, Array]] = field(default_factory=list)  # latest first; positions among its ids
    inputs: dict[tuple[Role, int], list[Array]] = field(default_factory=lambda: defaultdict(list))  # bytes, by buffer


def last_write(origins: Origins, buffer: int, offset: int) -> tuple[Step, int] | None:
    """The step that wrote a byte last, and the byte's position among its ids."""
    for step in reversed(origins.steps):
        memory = step.memory
        if memory and memory.buffer == buffer and step.kind != "load":
            within = (offset - memory.offsets).ravel()
            runs = np.flatnonzero((within.view(np.uint64) < memory.size) & memory.active.ravel())
            if len(runs):
                return step, int(runs[-1] * memory.size + within[runs[-1]])
    return None


def trace_back(origins: Origins, ids: Array) -> Lineage:
    lineage = Lineage()
    waiting: dict[tuple[int, Role], list[Array]] = {}
    order: list[tuple[int, Role]] = []

    def reach(tags: Array, role: Role) -> None:
        tags = np.unique(tags[tags != 0])
        steps = origins.steps_of(tags)
        for part in np.split(np.arange(len(tags)), np.flatnonzero(np.diff(steps)) + 1) if len(tags) else ():
            key = (-int(steps[part[0]]), role)
            if key not in waiting:
                heapq.heappush(order, key)
            waiting.setdefault(key, []).append(tags[part])

    reach(ids, Role.TERM)
    while order:
        key = heapq.heappop(order)
        step, role, reached = origins.steps[-key[0]], key[1], np.unique(np.concatenate(waiting.pop(key)))
        positions = reached - step.first
        lineage.visits.append((step, role, positions))
        if step.memory and (offsets := origins.inputs_read(step, positions)) is not None:
            lineage.inputs[role, step.memory.buffer].append(offsets[offsets >= 0])
        for tags, parent_role in _parents(origins, step, role, positions):
            if tags.max(initial=0) >= reached[-1]:
                raise ValueError("a value comes from its own future")
            reach(tags, parent_role)
    return lineage


def slots_used(step: Step, operand: int, positions: Array) -> Array:
    """The `(wave * lanes + lane) * slots + slot` of a matrix step's operand that those results are made of."""
    assert step.matrix
    sources = step.matrix.sources[operand]
    waves, within = np.divmod(positions, len(sources) * step.width)
    return waves[:, None] * step.parents[operand][0].size + sources.reshape(-1, sources.shape[-1])[within]


def _parents(origins: Origins, step: Step, role: Role, positions: Array) -> Iterator[tuple[Array, Role]]:
    for operand, parents in enumerate(step.parents):
        if step.kind == "matrix":
            roles = (Role.LEFT, Role.RIGHT, role, Role.LEFT_SCALE, Role.RIGHT_SCALE)
            yield parents.ravel()[slots_used(step, operand, positions)], roles[operand]
        elif step.kind == "wave":
            yield parents[np.unique(positions // (step.width * parents.shape[1]))], role
        else:
            multiplied = step.kind == "product" and role is Role.TERM and operand < 2
            yield parents.reshape(origins.count(step), -1)[positions], Role(1 + operand) if multiplied else role
