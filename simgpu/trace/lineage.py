"""Follows an output element back to the input elements that went into it."""

import heapq
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from simgpu.numerics.dtypes import Array
from simgpu.trace.edges import Role, edges_of
from simgpu.trace.origins import Origins
from simgpu.trace.records import Step


@dataclass
class Lineage:
    visits: list[tuple[Step, Role, Array]] = field(default_factory=list)  # latest first; positions among its ids
    inputs: dict[tuple[Role, int], list[Array]] = field(default_factory=lambda: defaultdict(list))  # bytes, by buffer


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
        for edge in edges_of(step):
            tags = edge.tags.ravel()[edge.places(positions)]
            tags = tags[tags != 0][:, None] + np.arange(edge.run)
            if tags.max(initial=0) >= reached[-1]:
                raise ValueError("a value comes from its own future")
            reach(tags, edge.roles[role])
    return lineage
