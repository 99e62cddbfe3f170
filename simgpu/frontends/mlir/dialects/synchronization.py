"""Barriers, fences, counter waits, async marks and scheduling hints."""

import re
from dataclasses import replace

from simgpu.errors import InputError
from simgpu.frontends.mlir.translator import Translator
from simgpu.ir.core import Op
from simgpu.ops.registry import operation
from simgpu.program.ordering import AsyncMark, AsyncWait, Counter, CounterWait, Fence, ImplicitWait
from simgpu.program.ssa import Value

WORKGROUP_BARRIER = -1  # the id that split barriers give it

_ORDERINGS = {4: "acquire", 5: "release", 6: "acq_rel", 7: "seq_cst"}  # as the llvm dialect numbers them
_NARROW_SCOPES, _WIDE_SCOPES = ("singlethread", "wavefront"), ("cluster", "agent", "system", "")
_SPACE_TAG = re.compile(r'"amdgpu-(?:synchronize-)?as"\s*:\s*"(\w+)"')
_COUNTERS = {
    **dict.fromkeys(("lgkmcnt", "dscnt"), Counter.LDS),
    **dict.fromkeys(("vmcnt", "loadcnt"), Counter.LOADS),
    **dict.fromkeys(("vscnt", "storecnt"), Counter.STORES),
}
# Async copies on the targets that are modelled all belong to this stage; marks of other stages do not count them.
_COPY_STAGE, _COPY_STAGE_BIT = "buffer_global_load", 1 << 5


def immediate(op: Op, name: str, operands: tuple[Value, ...]) -> int:
    """An attribute or, in a call of the intrinsic, its first operand."""
    value = op.attributes[name] if name in op.attributes or not operands else operands[0].integer
    if value is None:
        raise InputError(f"its {name} must be a constant")
    return int(value)


# Barriers


def meet(build: Translator) -> None:
    if not build.target.has("barrier_without_wait"):
        build.notice(ImplicitWait())
    build.arrive()
    build.wait()


def fenced_barrier(build: Translator, *, lds: bool, global_memory: bool) -> None:
    release = Fence(release=True, acquire=False, lds=lds, global_memory=global_memory)
    build.notice(release)
    meet(build)
    build.notice(replace(release, release=False, acquire=True))


def split_barrier(build: Translator, barrier: int, *, signal: bool) -> None:
    build.target.require("split_barriers", "split barriers")
    if barrier != WORKGROUP_BARRIER:
        raise InputError(f"barrier {barrier} is not modelled, only the workgroup's, {WORKGROUP_BARRIER}")
    if signal:
        build.arrive()
    else:
        build.wait()


@operation("gpu.barrier")
def gpu_barrier(op: Op, build: Translator, *named: Value) -> None:
    (scope,) = op.flags("scope") or ["workgroup"]
    if named or scope not in ("workgroup", "subgroup"):
        raise op.error("named barriers and cluster barriers are not modelled")
    if scope == "workgroup":
        listed = op.attributes.get("address_spaces")
        spaces = ["workgroup", "global"] if listed is None else [space.words[-1] for space in listed]
        fenced_barrier(build, lds="workgroup" in spaces, global_memory="global" in spaces)


@operation("amdgpu.lds_barrier")
def lds_barrier(op: Op, build: Translator) -> None:
    fenced_barrier(build, lds=True, global_memory=False)


@operation("rocdl.barrier")
def full_barrier(op: Op, build: Translator) -> None:
    fenced_barrier(build, lds=True, global_memory=True)


@operation("rocdl.s.barrier", "iree_gpu.global_subgroup_barrier")
def bare_barrier(op: Op, build: Translator) -> None:
    """On gfx12 the backend turns it into a signal and a wait."""
    meet(build)


@operation("rocdl.s.barrier.signal", "rocdl.s.barrier.wait")
def signal_or_wait(op: Op, build: Translator, *operands: Value) -> None:
    barrier = immediate(op, "id", operands)
    split_barrier(
        build, WORKGROUP_BARRIER if barrier & 0xFFFF == 0xFFFF else barrier, signal=op.name.endswith("signal")
    )


# Fences


@operation("llvm.fence")
def llvm_fence(op: Op, build: Translator) -> None:
    ordering = str(_ORDERINGS.get(op.attributes["ordering"], op.attributes["ordering"]))
    if ordering not in _ORDERINGS.values():
        raise op.error(f"its ordering must be one of {', '.join(_ORDERINGS.values())}")
    tags = op.attributes.get("llvm.mmra", ())
    spaces = _SPACE_TAG.findall(" ".join(map(str, tags if isinstance(tags, tuple) else (tags,))))
    if fence := fence_of(ordering, op.attributes.get("syncscope", ""), spaces):
        build.notice(fence)


def fence_of(ordering: str, syncscope: str, spaces: list[str] | None = None) -> Fence | None:
    """What an LLVM ordering at a scope does between waves. `spaces` narrows it to "local", "global" or both."""
    scope = syncscope.removesuffix("one-as").removesuffix("-")
    if scope not in (*_NARROW_SCOPES, "workgroup", *_WIDE_SCOPES):
        raise InputError(f"AMD GPUs have no scope {syncscope!r}")
    if scope in _NARROW_SCOPES or ordering not in _ORDERINGS.values():
        return None
    spaces = [space for space in spaces or () if space in ("local", "global")] or ["local", "global"]
    return Fence(
        release=ordering != "acquire",
        acquire=ordering != "release",
        lds="local" in spaces and not syncscope.endswith("one-as"),
        global_memory="global" in spaces,
        agent=scope in _WIDE_SCOPES,
    )


# Counter waits


def wait_for(build: Translator, counts: dict[str, int]) -> None:
    """By the assembler's names. Counters of things that are not memory accesses are ignored."""
    for name, count in counts.items():
        if name in _COUNTERS:
            build.notice(CounterWait(_COUNTERS[name], count))


def wait_until_idle(build: Translator) -> None:
    wait_for(build, dict.fromkeys(("dscnt", "loadcnt", "storecnt"), 0))


def combined_wait(build: Translator, counts: int | dict[str, int]) -> None:
    """`s_waitcnt`. gfx12 keeps it for old code: it ignores the operand, and waits for everything."""
    if build.target.has("split_counters"):
        wait_until_idle(build)
    else:
        wait_for(build, build.target.wait_counts(counts & 0xFFFF) if isinstance(counts, int) else counts)


def single_wait(build: Translator, counter: str, count: int) -> None:
    """gfx12's `s_wait_<counter>`."""
    build.target.require("split_counters", f"s_wait_{counter}")
    if counter in ("loadcnt_dscnt", "storecnt_dscnt"):
        wait_for(build, {counter.removesuffix("_dscnt"): count >> 8 & 0x3F, "dscnt": count & 0x3F})
    elif counter in (*_COUNTERS, "expcnt", "kmcnt", "samplecnt", "bvhcnt"):
        wait_for(build, {counter: count & 0xFFFF})
    else:
        raise InputError(f"{build.target} does not have s_wait_{counter}")


@operation("rocdl.s.waitcnt", "rocdl.waitcnt")
def s_waitcnt(op: Op, build: Translator, *operands: Value) -> None:
    combined_wait(build, immediate(op, "bitfield", operands))


@operation("rocdl.s.wait.*")
def s_wait(op: Op, build: Translator, *operands: Value) -> None:
    single_wait(build, op.name.removeprefix("rocdl.s.wait.").replace(".", "_"), immediate(op, "count", operands))


@operation("amdgpu.memory_counter_wait")
def memory_counter_wait(op: Op, build: Translator) -> None:
    if "tensor" in op.attributes:
        raise op.error(f"{build.target} has no tensor counter")
    counts = {f"{name}cnt": int(op.attributes[name]) for name in ("ds", "load", "store") if name in op.attributes}
    if "storecnt" in counts and not build.target.has("split_counters"):
        # The lowering adds the two into vmcnt, even on gfx11, where that counts no store.
        counts["loadcnt"] = counts.get("loadcnt", 0) + counts.pop("storecnt")
    wait_for(build, counts)


# Async marks


@operation("rocdl.asyncmark")
def async_mark(op: Op, build: Translator, *mask: Value) -> None:
    if _covers_copies(op, build, mask):
        build.notice(AsyncMark())


@operation("rocdl.wait.asyncmark")
def wait_async_mark(op: Op, build: Translator, *operands: Value) -> None:
    if _covers_copies(op, build, operands if "count" in op.attributes else operands[1:]):
        build.notice(AsyncWait(immediate(op, "count", operands) & 0xFFFF))


def _covers_copies(op: Op, build: Translator, mask: tuple[Value, ...]) -> bool:
    stages = immediate(op, "stages", mask) if mask else op.attributes.get("stages", 0)
    if isinstance(stages, int):
        return stages == 0 or bool(stages & _COPY_STAGE_BIT)
    return not {"all", _COPY_STAGE}.isdisjoint(op.flags("stages"))


@operation(
    "amdgpu.sched_barrier",
    "rocdl.sched.barrier",
    "rocdl.sched.group.barrier",
    "rocdl.iglp.opt",
    "rocdl.wave.barrier",
    "rocdl.s.setprio",
    "rocdl.s.nop",
    "rocdl.s.sleep",
)
def scheduling_hint(op: Op, build: Translator, *operands: Value) -> None:
    """Changes when instructions issue, and no result."""
