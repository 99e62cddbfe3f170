"""Who a thread is, and how many there are."""

import numpy as np

from simgpu.program import indices
from simgpu.program.builder import Builder
from simgpu.program.geometry import coordinate
from simgpu.program.inputs import Ask, Input
from simgpu.program.ssa import Value
from simgpu.program.steps import Fact
from simgpu.program.types import INDEX


def flat_thread_id(build: Builder) -> Value:
    workgroup = build.workgroup
    return build.constant(0) if workgroup.threads == 1 else build.constant_array(workgroup.thread_ids, INDEX)


def thread_id(build: Builder, axis: int) -> Value:
    block, flat = build.workgroup.block, build.workgroup.thread_ids
    return build.constant(0) if block[axis] == 1 else build.constant_array(coordinate(flat, block, axis), INDEX)


def wave_id(build: Builder) -> Value:
    return build.constant_array(np.arange(build.workgroup.waves, dtype=np.uint64).reshape(1, -1, 1), INDEX)


def flat_workgroup_id(build: Builder) -> Value:
    return build.fact(Fact.FLAT_WORKGROUP_ID, INDEX)


def workgroup_id(build: Builder, axis: int) -> Value:
    return build.fact(Fact.WORKGROUP_ID, INDEX, axis)


def grid_size(build: Builder, axis: int) -> Value:
    """In workgroups."""
    return build.input(Input(Ask.GRID, axis=axis))


def workgroups(build: Builder) -> Value:
    return indices.multiply(build, *(grid_size(build, axis) for axis in range(3)))
