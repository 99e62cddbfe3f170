"""What an ordering at a scope does between waves."""

from simgpu.errors import InputError
from simgpu.program.ordering import Fence, Scope

FENCE_ORDERINGS = {4: "acquire", 5: "release", 6: "acq_rel", 7: "seq_cst"}  # as the llvm dialect numbers them
_SCOPES = {
    **dict.fromkeys(("singlethread", "wavefront"), Scope.WAVE),
    "workgroup": Scope.WORKGROUP,
    **dict.fromkeys(("cluster", "agent", "system", ""), Scope.AGENT),
}


def ordering_of(ordering: str, syncscope: str, spaces: list[str] | None = None) -> Fence:
    """An LLVM ordering at a scope. `spaces` narrows it to "local", "global" or both."""
    scope = _SCOPES.get(syncscope.removesuffix("one-as").removesuffix("-"))
    if scope is None:
        raise InputError(f"AMD GPUs have no scope {syncscope!r}")
    spaces = [space for space in spaces or () if space in ("local", "global")] or ["local", "global"]
    return Fence(
        release=scope > Scope.WAVE and ordering in ("release", "acq_rel", "seq_cst"),
        acquire=scope > Scope.WAVE and ordering in ("acquire", "acq_rel", "seq_cst"),
        lds="local" in spaces and not syncscope.endswith("one-as"),
        global_memory="global" in spaces,
        scope=scope,
    )


def fence_of(ordering: str, syncscope: str, spaces: list[str] | None = None) -> Fence | None:
    """Likewise, unless it orders nothing between waves."""
    fence = ordering_of(ordering, syncscope, spaces)
    return fence if fence.release or fence.acquire else None
