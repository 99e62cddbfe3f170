"""What an ordering at a scope does between waves."""

from simgpu.errors import InputError
from simgpu.program.ordering import Fence

FENCE_ORDERINGS = {4: "acquire", 5: "release", 6: "acq_rel", 7: "seq_cst"}  # as the llvm dialect numbers them
_NARROW_SCOPES, _WIDE_SCOPES = ("singlethread", "wavefront"), ("cluster", "agent", "system", "")


def fence_of(ordering: str, syncscope: str, spaces: list[str] | None = None) -> Fence | None:
    """What an LLVM ordering at a scope does between waves. `spaces` narrows it to "local", "global" or both."""
    scope = syncscope.removesuffix("one-as").removesuffix("-")
    if scope not in (*_NARROW_SCOPES, "workgroup", *_WIDE_SCOPES):
        raise InputError(f"AMD GPUs have no scope {syncscope!r}")
    if scope in _NARROW_SCOPES or ordering not in FENCE_ORDERINGS.values():
        return None
    spaces = [space for space in spaces or () if space in ("local", "global")] or ["local", "global"]
    return Fence(
        release=ordering != "acquire",
        acquire=ordering != "release",
        lds="local" in spaces and not syncscope.endswith("one-as"),
        global_memory="global" in spaces,
        agent=scope in _WIDE_SCOPES,
    )
