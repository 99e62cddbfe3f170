"""Makes torch's C++ core accept the device.

It asks two objects about a type of device: a guard and hooks. Those of a CPU build know of no CUDA, and those of a CUDA
build call NVIDIA's driver. Python has no interface to either object, so both are replaced through their symbols.
That is why `versions.py` names the releases of torch exactly.
"""

import ctypes
import os
from itertools import repeat

import torch

from simgpu.drivers.triton.cuda import (
    dynamo,
    generators,
    inductor,
    operators,
    runtime,
    storages,
    streams,
    substitutes,
    writes,
)

_GUARDS = "_ZN3c104impl26device_guard_impl_registryE"  # c10::impl::device_guard_impl_registry, by type of device
_GET_HOOKS = "_ZN2at6detail12getCUDAHooksEv"  # at::detail::getCUDAHooks()
_PLAIN_HOOKS = "_ZTVN2at18CUDAHooksInterfaceE"  # the table of virtual functions that a CPU build's hooks have
_CHOICE_OF_ATTENTION = "_ZN2at6native22_fused_sdp_choice_stubE"  # a function for the CPU, and then one for CUDA
# Places in a table of virtual functions, in the order of ATen/detail/AcceleratorHooksInterface.h.
_AFFIRMED = {"isBuilt": 2, "isAvailable": 3, "hasPrimaryContext": 4, "init": 5}
_TABLE_HEADER, _TABLE_WORDS = 2, 128  # the header lies before the address that an object holds
_DeviceType = torch._C._autograd.DeviceType


class _Guard(torch._C._acc.DeviceGuard):
    # C++ calls it where no exception may pass, so it runs no bytecode that Ctrl-C could interrupt.
    type_ = staticmethod(repeat(_DeviceType.CUDA).__next__)


def install() -> None:
    os.putenv("CUDA_VISIBLE_DEVICES", "")  # whatever a CUDA build still does itself must fail, and not use a real GPU
    library = ctypes.CDLL(torch._C.__file__)
    _lend_guard(library)
    _affirm_hooks(library)
    (ctypes.c_void_p * 2).in_dll(library, _CHOICE_OF_ATTENTION)[1] = None  # so it is made of plain operators
    parts = runtime, streams, generators, storages, operators, inductor
    for part in parts:
        part.install()
    dynamo.hide(*parts, substitutes, writes)


def _lend_guard(library: ctypes.CDLL) -> None:
    """Python may supply a guard for torch's spare type of device, from where it is moved."""
    torch._C._acc.register_python_privateuseone_device_guard(_Guard())
    spare, cuda = int(_DeviceType.PrivateUse1), int(_DeviceType.CUDA)
    guards = (ctypes.c_void_p * (spare + 1)).in_dll(library, _GUARDS)
    guards[cuda], guards[spare] = guards[spare], None


def _affirm_hooks(library: ctypes.CDLL) -> None:
    """Gives the hooks a copy of the plain table, in which a few functions only say yes. The copy is never freed."""
    hooks = ctypes.c_void_p.from_address(ctypes.CFUNCTYPE(ctypes.c_void_p)((_GET_HOOKS, library))())
    Table, header = ctypes.c_void_p * _TABLE_WORDS, _TABLE_HEADER * ctypes.sizeof(ctypes.c_void_p)
    table = Table.from_buffer_copy(Table.in_dll(library, _PLAIN_HOOKS))
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(table))
    for place in _AFFIRMED.values():
        table[_TABLE_HEADER + place] = ctypes.cast(ctypes.pythonapi.Py_IsInitialized, ctypes.c_void_p)  # needs no GIL
    hooks.value = ctypes.addressof(table) + header
