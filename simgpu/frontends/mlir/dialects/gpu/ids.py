"""Who a thread is, and how many there are."""

from simgpu.errors import InputError
from simgpu.frontends.mlir.translator import Translator
from simgpu.hardware import ids
from simgpu.ir.core import Op
from simgpu.ops.registry import operation
from simgpu.program import indices
from simgpu.program.inputs import Ask, Input
from simgpu.program.ssa import Value


def _axis(op: Op) -> int:
    dimension = op.attributes["dimension"]
    return int(dimension) if isinstance(dimension, int) else "xyz".index(dimension.words[0])


def _at_most(op: Op, count: int, what: str) -> int:
    """The compiler has relied on `upper_bound`, so a larger launch is a wrong one."""
    bound = op.attributes.get("upper_bound", count)
    if count > bound:
        raise InputError(f"the kernel was compiled for at most {int(bound)} {what}, but is launched with {count}")
    return count


def _check_grid(op: Op, build: Translator) -> None:
    if "upper_bound" in op.attributes:
        excess = build.assume(Input(Ask.EXCESS_GRID, axis=_axis(op), bound=int(op.attributes["upper_bound"])))
        _at_most(op, excess, "workgroups along this axis")


@operation("gpu.thread_id")
def thread_id(op: Op, build: Translator) -> Value:
    _at_most(op, build.workgroup.block[_axis(op)], "threads along this axis")
    return ids.thread_id(build, _axis(op))


@operation("gpu.block_id")
def block_id(op: Op, build: Translator) -> Value:
    _check_grid(op, build)
    return ids.workgroup_id(build, _axis(op))


@operation("gpu.global_id")
def global_id(op: Op, build: Translator) -> Value:
    axis = _axis(op)
    threads = build.workgroup.block[axis]
    if "upper_bound" in op.attributes:
        excess = build.assume(Input(Ask.EXCESS_GRID, axis=axis, bound=int(op.attributes["upper_bound"]) // threads))
        _at_most(op, excess * threads, "threads in the grid along this axis")
    return indices.linear(build, (ids.workgroup_id(build, axis), threads), (ids.thread_id(build, axis),))


@operation("gpu.block_dim")
def block_size(op: Op, build: Translator) -> Value:
    return build[_at_most(op, build.workgroup.block[_axis(op)], "threads along this axis")]


@operation("gpu.grid_dim")
def grid_size(op: Op, build: Translator) -> Value:
    _check_grid(op, build)
    return ids.grid_size(build, _axis(op))


@operation("gpu.lane_id")
def lane_id(op: Op, build: Translator) -> Value:
    _at_most(op, min(build.wave, build.workgroup.threads), "lanes in a wave")
    return build.lane_ids()


@operation("gpu.subgroup_id")
def subgroup_id(op: Op, build: Translator) -> Value:
    _at_most(op, build.workgroup.waves, "waves")
    return ids.wave_id(build)


@operation("gpu.subgroup_size")
def subgroup_size(op: Op, build: Translator) -> Value:
    return build[_at_most(op, build.wave, "lanes in a wave")]


@operation("gpu.num_subgroups")
def subgroup_count(op: Op, build: Translator) -> Value:
    return build[_at_most(op, build.workgroup.waves, "waves")]
