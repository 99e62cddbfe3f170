"""torch's operators on the device. Each runs its CPU kernel on host tensors that share the device tensors' bytes."""

import warnings
from collections.abc import Callable
from contextlib import nullcontext
from functools import cache, partial
from typing import Any, NamedTuple

import torch
from torch._C import DispatchKey, DispatchKeySet
from torch._ops import OpOverload

from simgpu.drivers.triton import process
from simgpu.drivers.triton.cuda import generators, storages, substitutes, writes

_CPU = DispatchKeySet(DispatchKey.CPU)
_AUTOCAST = DispatchKeySet(DispatchKey.AutocastCPU) | DispatchKeySet(DispatchKey.AutocastCUDA)
_UNINITIALISED = {"aten::empty", "aten::empty_strided", "aten::resize_", "aten::set_"}  # they write no element
_MIXING = {"aten::copy_", "aten::is_set_to", "aten::_use_miopen_ctc_loss"}  # they take tensors of both devices
# Written in terms of other operators, but in a way that looks for a GPU's own kernels or libraries.
_WHOLE = "copy_", "convolution", "_convolution", "convolution_backward"
_libraries: list[torch.library.Library] = []  # what a library registers lasts only as long as it does


def install() -> None:
    _libraries.extend(torch.library.Library(namespace, "IMPL") for namespace in ("_", "aten", "c10d"))
    fallback, aten, collectives = _libraries
    fallback.fallback(_run, "CUDA")
    with warnings.catch_warnings(action="ignore"):  # that these replace torch's own
        # A fallback is not asked if an operator has a generic form or a CUDA kernel, nor while a dispatch mode is on.
        in_cuda, composite = _having("CUDA"), _having("CompositeImplicitAutograd")
        for name in (_having("CPU") | in_cuda | {f"aten::{name}" for name in _WHOLE}) - composite:
            aten.m.impl(name, "CUDA", partial(_run_named, name), False)  # `aten.impl` would take a tenth of a second
        for name in _having("CUDA", "c10d"):  # so that Gloo takes tensors of the device, as it does with a GPU
            collectives.m.impl(name, "CUDA", partial(_run_named, name), False)
        for key in ("CUDA", "AutogradCUDA"):
            for name in in_cuda & composite:
                aten.m.impl(
                    name, key, partial(_operator_named(name)._op_dk, DispatchKey.CompositeImplicitAutograd), False
                )
            aten.impl("_thnn_fused_lstm_cell", substitutes.lstm_cell, key)
            aten.impl("_thnn_fused_gru_cell", substitutes.gru_cell, key)
        aten.impl("record_stream", lambda tensor, stream: None, "CUDA")  # no work is ever pending on a stream
        aten.impl("is_pinned", lambda tensor, device=None: storages.is_pinned(tensor), "CPU")
        aten.impl("_pin_memory", lambda tensor, device=None: storages.pinned(tensor.clone()), "CPU")
        for name in ("empty.memory_format", "empty_strided"):
            kernel = torch.library.get_kernel(f"aten::{name}", "CPU")
            aten.impl(name, partial(_allocate_in_host, kernel), "CPU")


def _having(key: str, namespace: str = "aten") -> set[str]:
    """The operators that have a kernel for that key."""
    names = torch._C._dispatch_get_registrations_for_dispatch_key(key)
    return {name for name in names if name.startswith(f"{namespace}::")}


def _allocate_in_host(kernel: Any, *arguments: Any, pin_memory: bool | None = None, **keywords: Any) -> torch.Tensor:
    tensor = kernel.call_boxed(_CPU, *arguments, **keywords)
    return storages.pinned(tensor) if pin_memory else tensor


def _run_named(name: str, /, *arguments: Any, **keywords: Any) -> Any:
    return _run(_operator_named(name), *arguments, **keywords)


@cache
def _operator_named(name: str) -> OpOverload:
    namespace, _, name = name.partition("::")
    packet, _, overload = name.partition(".")
    return getattr(getattr(getattr(torch.ops, namespace), packet), overload or "default")


class _Traits(NamedTuple):
    parameters: list[str]
    tensors: list[str]  # the parameters that take one
    changed: list[str]  # the parameters whose tensors it may resize or write
    writes: bool
    is_random: bool
    kernel: Callable[..., Any]


@cache
def _traits(operator: OpOverload) -> _Traits:
    schema = operator._schema
    kernel = substitutes.kernel_for(operator)
    if not torch._C._dispatch_has_computed_kernel_for_dispatch_key(operator.name(), "CPU") and kernel is operator:
        raise process.refusal(f"{operator} is not modelled: torch has no CPU kernel to stand in for the GPU's")
    is_collective = operator.namespace == "c10d"  # their schemas do not say what they write
    return _Traits(
        [each.name for each in schema.arguments],
        [each.name for each in schema.arguments if isinstance(each.type, torch.TensorType)],
        [each.name for each in schema.arguments if is_collective or (each.alias_info and each.alias_info.is_write)],
        schema.name not in _UNINITIALISED,
        torch.Tag.nondeterministic_seeded in operator.tags,
        kernel,
    )


def _run(operator: OpOverload, /, *arguments: Any, **keywords: Any) -> Any:
    with torch._C.DisableTorchFunction():
        if operator.is_view:  # which touches no element
            return operator.redispatch(_CPU, *arguments, **keywords)
        with torch._C._AutoDispatchBelowADInplaceOrView(), torch._C._ExcludeDispatchKeyGuard(_AUTOCAST):
            return _run_in_host(operator, arguments, keywords)


def _run_in_host(operator: OpOverload, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    traits, mirror = _traits(operator), storages.Mirror()
    named = dict(zip(traits.parameters, arguments)) | keywords
    if operator.namespace == "aten" and operator._schema.name not in _MIXING:
        _check_devices(operator, named)
    # A number that C++ had wrapped in a tensor arrives bare, and may need another overload.
    has_number = any(isinstance(named.get(name), int | float | complex) for name in traits.tensors)
    kernel = operator.overloadpacket if has_number and isinstance(traits.kernel, OpOverload) else traits.kernel
    with generators.drawing(named.get("generator")) if traits.is_random else nullcontext():
        try:
            results = kernel(
                *map(mirror.to_host, arguments), **{name: mirror.to_host(each) for name, each in keywords.items()}
            )
        finally:
            for name in traits.changed:
                mirror.follow(named.get(name), is_written=traits.writes)
    if traits.writes and traits.changed:
        writes.note(operator, named, traits.changed, mirror)
    return mirror.to_device(results, is_written=traits.writes)


def _check_devices(operator: OpOverload, named: dict[str, Any]) -> None:
    """As on a GPU, only a single number, a list of indices, or lengths may come from the host."""
    for name, given in named.items():
        may_be_in_host = name.endswith("lengths") or (name == "indices" and isinstance(given, list | tuple))
        for tensor in () if may_be_in_host else storages.tensors_in(given):
            if tensor.is_cpu and tensor.dim():
                raise RuntimeError(
                    "Expected all tensors to be on the same device, but found at least two devices, cuda:0 and cpu! "
                    f"(when checking argument {name} of {operator})"
                )
