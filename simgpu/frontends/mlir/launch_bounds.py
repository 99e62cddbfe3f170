"""The launches that a kernel was compiled for. The compiler has relied on them, so any other is a wrong one."""

import re

from simgpu.frontends.mlir.queries import Query, first_to_ask
from simgpu.frontends.mlir.symbols import ops_reached
from simgpu.frontends.mlir.translator import Translator
from simgpu.ir.attributes import Attribute
from simgpu.program import indices
from simgpu.program.inputs import Ask, Input


def check_launch_bounds(build: Translator) -> None:
    entry, threads = build.entry, build.workgroup.threads
    if build.wave == 1:  # one thread stands for a whole workgroup
        return
    stated = entry.attributes | dict(
        each for each in entry.attributes.get("passthrough", ()) if isinstance(each, tuple) and len(each) == 2
    )
    flat = _numbers(stated, "rocdl.flat_work_group_size", "amdgpu-flat-work-group-size")
    least, most = (
        flat if len(flat) == 2 else (1, *(_numbers(stated, "rocdl.max_flat_work_group_size") or [threads]))[:2]
    )
    required = tuple(_numbers(stated, "reqd_work_group_size", "rocdl.reqd_work_group_size", "known_block_size"))

    def refuse(allowed: str, given: object) -> None:
        raise entry.error(f"the kernel was compiled for {allowed}, but is launched with {given}")

    if threads > most:
        refuse(f"at most {most} threads in a workgroup", threads)
    if len(required) == 3 and required != build.workgroup.block and _asks(build):
        refuse(f"a block of {required}", build.workgroup.block)
    if threads < least and _asks(build):
        refuse(f"at least {least} threads in a workgroup", threads)
    for axis, bound in enumerate(_numbers(stated, "amdgpu-max-num-workgroups")[:3]):
        if bound and (size := build.assume(Input(Ask.EXCESS_GRID, axis=axis, bound=bound))):
            refuse(f"at most {bound} workgroups along {'xyz'[axis]}", size)
    if known := _numbers(stated, "known_grid_size", "gpu.known_grid_size")[:3]:
        _note_other_grid(build, known)


def _note_other_grid(build: Translator, known: list[int]) -> None:
    """It is run all the same, since users try a kernel on another grid to see where it strays."""
    if _asks(build, Query.GRID_SIZE):
        comparison = "eq"
    elif _asks(build, Query.WORKGROUP_ID):
        comparison = "ule"
    else:
        return
    for axis, size in enumerate(known):
        holds = indices.compare(build, comparison, build.input(Input(Ask.GRID, axis=axis)), size)
        message = f"the grid breaks its `known_grid_size` of {tuple(known)}, on which a compiler may rely"
        build.require(holds, kind="poison", message=message, is_note=True)


def _numbers(attributes: dict[str, Attribute], *names: str) -> list[int]:
    """Of the first of those attributes that is there."""
    stated = next((attributes[name] for name in names if name in attributes), ())
    if isinstance(stated, str):
        return [int(number) for number in re.findall(r"\d{1,10}", stated)]
    return [int(each) for each in (stated if isinstance(stated, tuple) else [stated]) if isinstance(each, int)]


def _asks(build: Translator, query: Query = Query.THREAD_ID | Query.BLOCK_SIZE) -> bool:
    """A kernel that never asks which thread it is runs alike in any block."""
    return first_to_ask(ops_reached(build.module, build.entry), query) is not None
