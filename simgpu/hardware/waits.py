"""Waiting on the counters of a wave's unfinished instructions."""

from collections.abc import Mapping

from simgpu.errors import InputError
from simgpu.machine.targets import Target
from simgpu.program.builder import Builder
from simgpu.program.ordering import Counter, CounterWait

_COUNTERS = {
    **dict.fromkeys(("lgkmcnt", "dscnt"), Counter.LDS),
    **dict.fromkeys(("vmcnt", "loadcnt"), Counter.LOADS),
    **dict.fromkeys(("vscnt", "storecnt"), Counter.STORES),
    "kmcnt": Counter.SCALARS,
}


def wait_for(build: Builder, counts: dict[str, int]) -> None:
    """By the assembler's names. Counters of things that are not memory accesses are ignored."""
    for name, count in counts.items():
        if name in _COUNTERS:
            build.notice(CounterWait(_COUNTERS[name], count))


def spelled(target: Target, counts: Mapping[Counter, int]) -> str:
    """What waits for those counts of loads, in assembly."""
    if target.has("split_counters"):
        names = {counter: name for name, counter in _COUNTERS.items()}  # the last of each
        return "` and `".join(f"s_wait_{names[counter]} {count}" for counter, count in counts.items())
    fields = (f"{name}({counts[_COUNTERS[name]]})" for name in ("vmcnt", "lgkmcnt") if _COUNTERS[name] in counts)
    return f"s_waitcnt {' '.join(fields)}"


def wait_until_idle(build: Builder) -> None:
    wait_for(build, dict.fromkeys(("dscnt", "loadcnt", "storecnt", "kmcnt"), 0))


def combined_wait(build: Builder, counts: int | dict[str, int]) -> None:
    """`s_waitcnt`. gfx12 keeps it for old code: it ignores the operand, and waits for everything."""
    if build.target.has("split_counters"):
        wait_until_idle(build)
    else:
        wait_for(build, build.target.wait_counts(counts & 0xFFFF) if isinstance(counts, int) else counts)


def single_wait(build: Builder, counter: str, count: int) -> None:
    """gfx12's `s_wait_<counter>`."""
    build.target.require("split_counters", f"s_wait_{counter}")
    if counter in ("loadcnt_dscnt", "storecnt_dscnt"):
        wait_for(build, {counter.removesuffix("_dscnt"): count >> 8 & 0x3F, "dscnt": count & 0x3F})
    elif counter in (*_COUNTERS, "expcnt", "samplecnt", "bvhcnt"):
        wait_for(build, {counter: count & 0xFFFF})
    else:
        raise InputError(f"{build.target} does not have s_wait_{counter}")
