"""`torch.cuda`, by way of the functions of `torch._C` that a build for ROCm would have."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NoReturn

import torch

from simgpu.drivers.triton import process
from simgpu.drivers.triton.cuda.storages import check_index, usage
from simgpu.drivers.triton.properties import Properties, properties

HIP_VERSION = "7.0.0"

# By the class or function of `torch.cuda` that a program would call.
_NOT_MODELLED = {
    "CUDAGraph": "graphs",
    "graph_pool_handle": "graphs",
    "make_graphed_callables": "graphs",
    "MemPool": "pools of memory",
    "caching_allocator_alloc": "allocations without a tensor",
    "memory_snapshot": "the caching allocator's details",
    "memory_summary": "the caching allocator's details",
    "set_per_process_memory_fraction": "limits on memory",
    "set_sync_debug_mode": "implicit synchronizations",
    "cudart": "direct calls of the runtime",
    "current_blas_handle": "direct calls of BLAS",
}


def install() -> None:
    _hide_cuda_build()
    torch.version.hip = torch.version.rocm = HIP_VERSION
    torch.backends.cudnn.enabled = False  # or torch warns that it has no MIOpen
    vars(torch._C).update(
        __getattr__=_missing,
        _has_cuda=True,
        _cuda_getDeviceCount=lambda: 1,
        _cuda_getDevice=lambda: 0,
        _cuda_setDevice=check_index,
        _cuda_getArchFlags=lambda: process.target().name,
        _cuda_canDeviceAccessPeer=lambda device, peer: False,
        _cuda_synchronize=_nothing,
        _cuda_sleep=_nothing,
        _cuda_ipc_collect=_nothing,
        _cuda_emptyCache=_nothing,
        _cuda_clearCublasWorkspaces=_nothing,
        _cuda_get_sync_debug_mode=lambda: 0,
        _cuda_getAllocatorBackend=lambda: "native",
        _cuda_cudaCachingAllocator_is_enabled=lambda: False,  # so Inductor says that it skips graphs, and does
        _cuda_CUDAAllocator_AllocatorState=type("AllocatorState", (), {}),  # `torch.compiler.reset` imports these two
        _set_cached_tensors_enabled=_nothing,
        _cuda_memoryStats=_memory_statistics,
        _cuda_resetPeakMemoryStats=lambda device: usage.reset_peak(),
        _cuda_resetAccumulatedMemoryStats=_nothing,
        _scatter=lambda tensor, *how: [tensor.cuda()],  # for `DataParallel`, among one device
        _accelerator_synchronizeDevice=_nothing,
        _accelerator_isAllocatorInitialized=lambda: True,
        _accelerator_emptyCache=_nothing,
        _accelerator_getDeviceStats=_memory_statistics,
        _accelerator_resetPeakStats=lambda device: usage.reset_peak(),
        _accelerator_getMemoryInfo=_free_and_total,
    )
    vars(torch.cuda).update(
        _initialized=True,
        _cached_device_count=1,
        _CudaDeviceProperties=Properties,
        _get_device_properties=lambda device: properties(),
        _exchange_device=_exchange_device,
        _maybe_exchange_device=lambda index: _exchange_device(index),  # Dynamo wants two functions
    )
    torch.cuda.mem_get_info = torch.cuda.memory.mem_get_info = _free_and_total
    torch.cuda.graphs._cuda_isCurrentStreamCapturing = lambda: False
    # Without a profiler, marks, ranges and its switches do nothing on a GPU either.
    marks = "rangePushA", "rangePop", "rangeStartA", "rangeEnd", "markA"
    torch.cuda.nvtx._nvtx = SimpleNamespace(**dict.fromkeys(marks, lambda *arguments: 0))
    torch.cuda.profiler.start = torch.cuda.profiler.stop = _nothing
    for name, what in _NOT_MODELLED.items():
        refuse, original = _refusing(f"torch.cuda.{name}: {what} are not modelled"), getattr(torch.cuda, name)
        owner, attribute = (original, "__new__") if isinstance(original, type) else (torch.cuda, name)
        setattr(owner, attribute, refuse)
    torch.UntypedStorage._share_cuda_ = _refusing("tensors of the device that processes share are not modelled")
    _refuse_profiles()


def _hide_cuda_build() -> None:
    """It then looks like a CPU build."""
    torch.version.cuda, torch._C._has_cudnn, torch.backends.cudnn.m._init = None, False, lambda: False
    for name in [name for name in vars(torch._C) if name.startswith("_cuda_")]:
        delattr(torch._C, name)


def _refuse_profiles() -> None:
    """Those of the host alone work."""
    prepare = torch.autograd.profiler.profile._prepare_trace

    def prepare_in_host(profile: Any) -> None:
        if profile.use_device:
            raise process.refusal("torch.profiler: profiles of the device are not modelled")
        prepare(profile)

    torch.autograd.profiler.profile._prepare_trace = prepare_in_host


def _missing(name: str) -> NoReturn:
    cause = ", because simgpu does not model it" * name.startswith("_cuda_")
    raise AttributeError(f"module 'torch._C' has no attribute {name!r}{cause}")


def _nothing(*arguments: object) -> None:
    """All work is done already, and no memory is held in reserve."""


def _exchange_device(index: int) -> int:
    check_index(index)
    return min(index, 0)


def _memory_statistics(device: int) -> dict[str, Any]:
    figures = {"all": {"current": usage.current, "peak": usage.peak}}
    return dict.fromkeys(("allocated_bytes", "active_bytes", "requested_bytes", "reserved_bytes"), figures)


def _free_and_total(device: Any = None) -> tuple[int, int]:
    return max(properties().total_memory - usage.current, 0), properties().total_memory


def _refusing(cause: str) -> Callable[..., NoReturn]:
    def refuse(*arguments: object, **keywords: object) -> NoReturn:
        raise process.refusal(cause)

    return refuse
