"""Finds the kernel that the user means in machine code."""

from collections.abc import Sequence

from simgpu.errors import InputError
from simgpu.frontends.amdgcn.frontend import MachineCodeFrontend
from simgpu.frontends.amdgcn.module import Module
from simgpu.frontends.names import listed, symbol_called


def kernel_in(modules: Sequence[Module], entry: str | None, stage: str | int | None) -> MachineCodeFrontend:
    """Several code objects of a library may each have a copy of a template. The first one's counts."""
    if stage is not None:
        raise InputError("it is machine code, which has no stages to choose from")
    homes = {name: module for module in reversed(modules) for name in module.kernels}
    if not homes:
        raise InputError("it has no kernel: that takes a descriptor, which `.amdhsa_kernel` writes")
    if entry is None and len(homes) > 1:
        raise InputError(f"it has several kernels, so choose one (--entry): {listed(list(homes))}")
    name = next(iter(homes)) if entry is None else symbol_called(entry, homes)
    if name is None:
        raise InputError(f"it has no kernel called {entry!r:.80}, only {listed(list(homes))}")
    return MachineCodeFrontend(homes[name], homes[name].kernels[name])
