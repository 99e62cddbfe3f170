"""What a race says to the user."""

from typing import NamedTuple

from simgpu.checks.races.clocks import Channel
from simgpu.checks.races.sites import ATOMIC, READ, WRITE, AccessSite
from simgpu.errors import Site


class Party(NamedTuple):
    site: AccessSite
    name: str  # "wave 1", "workgroup (2,0,0)"
    place: Site


_DOES = {WRITE: "writes", READ: "reads", ATOMIC: "atomically updates"}
_DOING = {WRITE: "writing", READ: "reading", ATOMIC: "atomically updating"}
_NOUNS = {WRITE: "write", READ: "read", ATOMIC: "atomic"}
_GLOBAL_FENCE = "use a barrier that fences global memory, such as a plain gpu.barrier"
_ASYNC_WAIT = "put an asyncmark after the copy and wait for it"
_REMEDIES = {
    Channel.LDS: "wait for LDS before it (lgkmcnt or dscnt), or use a barrier that fences LDS",
    Channel.GLOBAL_READ: _GLOBAL_FENCE,
    Channel.GLOBAL_WRITE: _GLOBAL_FENCE,
    **dict.fromkeys(
        (Channel.COPY_TARGET, Channel.COPY_SOURCE), "wait for vmcnt before it, or use a barrier that fences LDS"
    ),
    **dict.fromkeys((Channel.ASYNC_TARGET, Channel.ASYNC_SOURCE), f"no workgroup fence does, so {_ASYNC_WAIT} first"),
}
NOT_FOLLOWED = "fences and an atomic may order the two, as a lock or a flag; that is not followed"


def _element(site: AccessSite, address: int) -> str:
    return site.buffer.element_at(address - site.start)


def _it(first: AccessSite, second: AccessSite, address: int) -> str:
    return "it" if first.buffer is second.buffer else f"the same memory as {_element(second, address)}"


def between_workgroups(writer: Party, other: Party, address: int, is_note: bool) -> tuple[str, str]:
    """The message and the advice."""
    message = (
        f"{writer.name} {_DOES[writer.site.kind]} {_element(writer.site, address)}, and {other.name} "
        f"{_DOES[other.site.kind]} {_it(writer.site, other.site, address)} at line {other.site.line}"
    )
    return message, NOT_FOLLOWED if is_note else "workgroups run in any order, and no barrier joins them"


def between_waves(later: Party, earlier: Party, address: int) -> str:
    does = "overwrites" if later.site.kind == WRITE else _DOES[later.site.kind]
    return (
        f"{later.name} {does} {_element(later.site, address)} at line {later.site.line} while {earlier.name} may "
        f"still be {_DOING[earlier.site.kind]} {_it(later.site, earlier.site, address)} at line {earlier.site.line}"
    )


def within_wave(later: Party, earlier: Party, address: int) -> tuple[str, str]:
    """The message and the advice, where one of the two is a copy."""
    element, line = _element(later.site, address), earlier.site.line
    if earlier.site.channel is Channel.ASYNC_TARGET:
        message = (
            f"{later.name} {_DOES[later.site.kind]} {element} at line {later.site.line} "
            f"while its own async copy of line {line} may still be writing it"
        )
        return message, _ASYNC_WAIT
    message = (
        f"{later.name} copies to {element} while its own {_NOUNS[earlier.site.kind]} of line {line} may be pending"
    )
    return message, "LLVM promises to keep them in order, but emits no wait"


def between_lanes(site: AccessSite, lanes: tuple[int, int], address: int) -> tuple[str, str]:
    return f"lanes {lanes[0]} and {lanes[1]} store different values to {_element(site, address)}", "either may win"


def no_barrier(later: AccessSite, earlier: AccessSite) -> str:
    return (
        f"no barrier lies between the {_NOUNS[earlier.kind]} at line {earlier.line} "
        f"and the {_NOUNS[later.kind]} at line {later.line}"
    )


def not_waited_for(earlier: AccessSite, barrier_line: int, is_note: bool) -> str:
    what = f"the {'copy' if earlier.step.copy else _NOUNS[earlier.kind]} at line {earlier.line}"
    if is_note:
        return f"only what the backend happens to emit makes the barrier at line {barrier_line} wait for {what}"
    return f"the barrier at line {barrier_line} does not wait for {what}: {_REMEDIES[earlier.channel]}"


def not_acquired(barrier_line: int) -> str:
    return (
        f"the reader's cache may be stale: an acquire of global memory must follow the barrier at line {barrier_line}"
    )
