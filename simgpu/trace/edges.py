"""Which tags each id of a step comes from, as data that `lineage.py` and the page follow alike."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from simgpu.numerics.dtypes import Array
from simgpu.trace.records import Step


class Role(IntEnum):
    """How a value enters the result."""

    TERM, LEFT, RIGHT, LEFT_SCALE, RIGHT_SCALE = range(5)


class Edge(NamedTuple):
    """The ids of a step fall into blocks of `period`, and the tags of one operand into blocks of `stride`."""

    tags: Array
    period: int
    stride: int
    sources: Array  # [id, n]: places in the block of tags, for each id of a block; or one row for them all
    roles: list[Role]  # the operand's, by the role of the id
    run: int = 1  # each tag stands for that many ids in a row

    def places(self, positions: Array) -> Array:
        """Where in the flat `tags` the parents of the ids at those positions are."""
        if len(self.sources) == 1:
            return np.unique(positions // self.period)[:, None] * self.stride + self.sources
        return (positions // self.period)[:, None] * self.stride + self.sources[positions % self.period]


def edges_of(step: Step) -> list[Edge]:
    """One for each operand that has tags."""
    return [_edge(step, operand, tags) for operand, tags in enumerate(step.parents)]


def _edge(step: Step, operand: int, tags: Array) -> Edge:
    _, lanes, per_lane = tags.shape
    roles = list(Role)
    if step.matrix:
        fixed = (Role.LEFT, Role.RIGHT, None, Role.LEFT_SCALE, Role.RIGHT_SCALE)[operand]
        sources = step.matrix.sources[operand].reshape(lanes * step.width, -1)
        run = step.runs[operand] if step.runs else 1
        if not 1 <= run <= 8:
            raise ValueError("an element of no possible size")
        return Edge(tags, lanes * step.width, lanes * per_lane, sources, [fixed or role for role in roles], run)
    if step.kind == "product" and operand < 2:
        roles[Role.TERM] = (Role.LEFT, Role.RIGHT)[operand]
    period, stride = (lanes * step.width, lanes * per_lane) if step.kind == "wave" else (1, per_lane // step.width)
    return Edge(tags, period, stride, np.arange(stride, dtype=np.int32)[None], roles)
