"""Finds the kernel that the user means in machine code."""

from collections.abc import Sequence

from simgpu.errors import InputError
from simgpu.frontends.amdgcn.frontend import MachineCodeFrontend
from simgpu.frontends.amdgcn.module import Module, find_kernel


def kernel_in(modules: Sequence[Module], entry: str | None, stage: str | int | None) -> MachineCodeFrontend:
    if stage is not None:
        raise InputError("it is machine code, which has no stages to choose from")
    return MachineCodeFrontend(*find_kernel(modules, entry))
