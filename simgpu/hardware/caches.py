"""The cache policy of a memory instruction."""

from collections.abc import Collection

from simgpu.machine.targets import Target

_VOLATILE = 1 << 31  # not an instruction's: it asks the backend for the bits of a volatile access
_GLC, _SC1, _SCOPE_DEVICE = 1, 1 << 4, 2 << 3  # the system's scope has that bit too
_COHERENT_NAMES = ("volatile", "glc", "sc1", "scope_dev", "scope_sys")


def is_coherent(target: Target, policy: int | Collection[str]) -> bool:
    """Whether it goes past the caches of a compute unit. The policy is LLVM's `aux`, or the names of its bits."""
    if not isinstance(policy, int):
        return any(name in policy for name in _COHERENT_NAMES)
    coherent = _SCOPE_DEVICE if target.has("split_counters") else _SC1 if target.has("sc_cache_bits") else _GLC
    return bool(policy & (coherent | _VOLATILE))
