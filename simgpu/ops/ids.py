"""Who a thread is, and how many there are: the ids and sizes of the gpu and hal dialects."""

from math import prod

import numpy as np

from simgpu.engine.decoder import Code
from simgpu.engine.values import Register
from simgpu.errors import InputError
from simgpu.ir.core import Op
from simgpu.ir.types import INDEX
from simgpu.numerics.dtypes import Array
from simgpu.ops import indices
from simgpu.ops.registry import operation


def flat_thread_id(code: Code) -> Register:
    return code[0] if code.geometry.threads == 1 else code.known(code.geometry.thread_ids, INDEX)


def wave_id(code: Code) -> Register:
    return code.known(np.arange(code.geometry.waves, dtype=np.uint64).reshape(1, -1, 1), INDEX)


def flat_workgroup_id(code: Code) -> Register:
    return code.state(lambda group: group.batch.workgroups.view(np.uint64)[:, None, None], INDEX)


def thread_id(code: Code, axis: int) -> Register:
    block = code.geometry.block
    return code[0] if block[axis] == 1 else code.known(_coordinate(code.geometry.thread_ids, block, axis), INDEX)


def workgroup_id(code: Code, axis: int) -> Register:
    grid = code.geometry.grid
    return code.elementwise(lambda flat: _coordinate(flat, grid, axis), flat_workgroup_id(code), type=INDEX)


def _coordinate(flat: Array, sizes: tuple[int, ...], axis: int) -> Array:
    return flat // np.uint64(prod(sizes[:axis])) % np.uint64(sizes[axis])


def _axis(op: Op) -> int:
    dimension = op.attributes["dimension"]
    return int(dimension) if isinstance(dimension, int) else "xyz".index(dimension.words[0])


def _at_most(op: Op, count: int, what: str) -> int:
    """The compiler has relied on `upper_bound`, so a larger launch is a wrong one."""
    bound = op.attributes.get("upper_bound", count)
    if count > bound:
        raise InputError(f"the kernel was compiled for at most {int(bound)} {what}, but is launched with {count}")
    return count


@operation("gpu.thread_id")
def gpu_thread_id(op: Op, code: Code) -> Register:
    _at_most(op, code.geometry.block[_axis(op)], "threads along this axis")
    return thread_id(code, _axis(op))


@operation("gpu.block_id", "hal.interface.workgroup.id", "stream.dispatch.workgroup.id")
def gpu_block_id(op: Op, code: Code) -> Register:
    _at_most(op, code.geometry.grid[_axis(op)], "workgroups along this axis")
    return workgroup_id(code, _axis(op))


@operation("gpu.global_id")
def global_id(op: Op, code: Code) -> Register:
    axis = _axis(op)
    return indices.linear(code, (workgroup_id(code, axis), code.geometry.block[axis]), (thread_id(code, axis),))


@operation("gpu.block_dim", "hal.interface.workgroup.size")
def block_size(op: Op, code: Code) -> Register:
    return code[_at_most(op, code.geometry.block[_axis(op)], "threads along this axis")]


@operation("gpu.grid_dim", "hal.interface.workgroup.count", "stream.dispatch.workgroup.count")
def grid_size(op: Op, code: Code) -> Register:
    return code[_at_most(op, code.geometry.grid[_axis(op)], "workgroups along this axis")]


@operation("gpu.lane_id")
def lane_id(op: Op, code: Code) -> Register:
    _at_most(op, min(code.wave, code.geometry.threads), "lanes in a wave")
    return code.lane_ids()


@operation("gpu.subgroup_id")
def subgroup_id(op: Op, code: Code) -> Register:
    _at_most(op, code.geometry.waves, "waves")
    return wave_id(code)


@operation("gpu.subgroup_size")
def subgroup_size(op: Op, code: Code) -> Register:
    return code[_at_most(op, code.wave, "lanes in a wave")]


@operation("gpu.num_subgroups")
def subgroup_count(op: Op, code: Code) -> Register:
    return code[_at_most(op, code.geometry.waves, "waves")]
