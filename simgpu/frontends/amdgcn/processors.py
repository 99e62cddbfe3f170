"""Which target runs code that was built for a processor, which may be a generic one or one that is not modelled."""

import re
from collections.abc import Sequence

from simgpu.errors import InputError
from simgpu.machine import isa
from simgpu.machine.targets import Target, all_targets, find_target


def processor_in(target_id: str) -> str:
    """As in `amdgcn-amd-amdhsa--gfx942:xnack-`."""
    found = re.search(r"gfx[-\w]+", target_id)
    if not found:
        raise InputError(f"{target_id.strip()[:80]!r} names no GPU")
    return found[0]


def target_for(processor: str, wanted: Target | None) -> Target:
    chosen = wanted or only_target([processor])
    if chosen.name not in runs_on(processor):
        raise not_for(chosen, [processor])
    return chosen


def runs_on(processor: str) -> list[str]:
    own = [target.name for target in all_targets() if target.name == processor]
    return isa.read("code-objects")["generic"].get(processor, own)


def only_target(processors: Sequence[str]) -> Target:
    modelled = [processor for processor in processors if runs_on(processor)]
    if len(modelled) > 1:
        raise InputError(f"it has code for {_listed(processors)}; choose one with --target, or target= in Python")
    if not modelled:
        raise InputError(f"it has code for {_listed(processors)}, and `simgpu targets` lists what is modelled")
    return find_target(runs_on(modelled[0])[0])


def not_for(target: Target, processors: Sequence[str]) -> InputError:
    return InputError(f"it has code for {_listed(processors)}, and none for {target.name}")


def _listed(processors: Sequence[str]) -> str:
    return ", ".join(name[:40] for name in processors[:40]) or "no GPU"
