"""The operations and library functions that ask which thread runs them, or how many there are."""

from collections.abc import Iterable
from enum import Flag, auto
from functools import lru_cache

from simgpu.ir.attributes import Symbol
from simgpu.ir.core import Op


class Query(Flag):
    NONE = 0
    LANE_ID = auto()
    THREAD_ID = auto()  # or a wave's
    BLOCK_SIZE = auto()
    WORKGROUP_ID = auto()
    GRID_SIZE = auto()


_EITHER_ID = ("gpu.global_id", "__ockl_get_global_id", "_Z13get_global_id")
_EITHER_SIZE = ("__ockl_get_global_size", "_Z15get_global_size")
_PREFIXES = {
    Query.LANE_ID: ("gpu.lane_id", "rocdl.mbcnt"),
    Query.THREAD_ID: (
        "gpu.thread_id", "gpu.subgroup_id", "rocdl.workitem.id", "rocdl.wave.id", "__ockl_get_local_id",
        "_Z12get_local_id", *_EITHER_ID,
    ),
    Query.BLOCK_SIZE: (
        "gpu.block_dim", "gpu.num_subgroups", "gpu.all_reduce", "rocdl.workgroup.dim", "hal.interface.workgroup.size",
        "__ockl_get_local_size", "_Z14get_local_size", *_EITHER_SIZE,
    ),
    Query.WORKGROUP_ID: (
        "gpu.block_id", "rocdl.workgroup.id", "hal.interface.workgroup.id", "stream.dispatch.workgroup.id",
        "__ockl_get_group_id", "_Z12get_group_id", *_EITHER_ID,
    ),
    Query.GRID_SIZE: (
        "gpu.grid_dim", "rocdl.grid.dim", "hal.interface.workgroup.count", "stream.dispatch.workgroup.count",
        "__ockl_get_num_groups", "_Z14get_num_groups", *_EITHER_SIZE,
    ),
}  # fmt: skip


def first_to_ask(ops: Iterable[Op], query: Query) -> Op | None:
    """The first that asks any of those things."""
    return next((op for op in ops if (asked := _asked_by(op)) is not Query.NONE and asked & query), None)


def _asked_by(op: Op) -> Query:
    callee = op.attributes.get("callee")
    return _asked_by_name(callee.name if isinstance(callee, Symbol) else op.name)


@lru_cache(maxsize=4096)
def _asked_by_name(name: str) -> Query:
    if name == "gpu.launch":  # its region is given them all
        return ~Query.LANE_ID
    return Query(sum(query.value for query, prefixes in _PREFIXES.items() if name.startswith(prefixes)))
