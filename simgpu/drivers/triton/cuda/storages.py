"""A device storage is a second name for the bytes of a host storage, which it keeps as its `host`."""

import ctypes
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch import Tensor, UntypedStorage
from torch._C import DispatchKey, DispatchKeySet

from simgpu.drivers.triton import memory, process
from simgpu.program.heap import Allocation

DEVICE = torch.device("cuda", 0)
_HOST = torch.device("cpu")
_CPU = DispatchKeySet(DispatchKey.CPU)
_UNWRITTEN = 0xFF  # a NaN in most types of float, so that it cannot pass for a result
_MAX_FILLED = 1 << 28  # bytes. A larger tensor takes no memory until it is used
_DLPACK_DEVICE_AT, _DLPACK_CUDA = 8, 2


@dataclass
class Usage:
    """Of device memory, in bytes."""

    current: int = 0
    peak: int = 0

    def add(self, size: int) -> None:
        self.current += size
        self.peak = max(self.peak, self.current)

    def reset_peak(self) -> None:
        self.peak = self.current


usage = Usage()


def check_index(index: int | None) -> None:
    if index is not None and index > 0:
        raise RuntimeError(f"HIP error: invalid device ordinal: simgpu gives a program one device, not cuda:{index}")


class Mirror:
    """Turns one operator's arguments into the host's, and its results into the device's."""

    def __init__(self) -> None:
        self._hosts: dict[int, Tensor] = {}  # by the id of the device's tensor
        self._originals: dict[int, Tensor] = {}  # by the id of the host's
        self._storages: dict[int, UntypedStorage] = {}  # the device's, by the identity of the host's

    def to_host(self, value: Any) -> Any:
        if isinstance(value, Tensor):
            if not value.is_cuda:
                self._originals[id(value)] = value
                return value
            if id(value) not in self._hosts:
                host = _alias(_blank(_HOST), self._host_storage(value.untyped_storage()), value)
                self._hosts[id(value)], self._originals[id(host)] = host, value
            return self._hosts[id(value)]
        if isinstance(value, list | tuple):
            return list(map(self.to_host, value))
        if isinstance(value, torch.device) and value.type == "cuda":
            check_index(value.index)
            return _HOST
        if isinstance(value, UntypedStorage | torch.TypedStorage):
            return self._host_storage(value.untyped())
        return value

    def to_device(self, value: Any, *, is_written: bool) -> Any:
        if isinstance(value, list | tuple):
            results = [self.to_device(each, is_written=is_written) for each in value]
            return results if isinstance(value, list) else tuple(results)
        if not isinstance(value, Tensor):
            return value
        if id(value) in self._originals:
            return self._originals[id(value)]
        if value.layout is not torch.strided or value.is_quantized:
            raise process.refusal("sparse and quantized tensors are not modelled on the device")
        if value._is_zerotensor():  # which has no bytes
            value = torch.zeros(value.shape, dtype=value.dtype)
        storage = self._device_storage(value.untyped_storage(), is_written)
        if storage.allocation and value.is_contiguous() and value.nbytes == storage.allocation.size:
            # For findings in a tensor that only a table leads to.
            storage.allocation.shape, storage.allocation.element_bits = tuple(value.shape), 8 * value.itemsize
        return _alias(_blank(DEVICE), storage, value)

    def follow(self, changed: Any, *, is_written: bool) -> None:
        """Gives device tensors whatever an operator has done to their host tensors, besides writing their bytes."""
        for tensor in tensors_in(changed):
            if (host := self._hosts.get(id(tensor))) is None:
                continue
            storage = self._device_storage(host.untyped_storage(), is_written)
            _follow_resize(storage, is_written=is_written)
            if storage is not tensor.untyped_storage() or _layout(host) != _layout(tensor):
                _point(tensor, storage, host)

    def _host_storage(self, storage: UntypedStorage) -> UntypedStorage:
        if not hasattr(storage, "host"):
            _adopt(storage)
        self._storages[storage.host._cdata] = storage
        return storage.host

    def _device_storage(self, host: UntypedStorage, is_written: bool) -> UntypedStorage:
        if host._cdata not in self._storages:
            self._storages[host._cdata] = _on_device(host, is_written=is_written)
        return self._storages[host._cdata]


def tensors_in(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for each in value:
            yield from tensors_in(each)


def pinned(tensor: Tensor) -> Tensor:
    """Kernels can reach it. The host writes it unseen, so all of it counts as written."""
    storage = tensor.untyped_storage()
    storage.is_page_locked = True
    if storage.nbytes():
        allocation = memory.allocate(storage.data_ptr(), storage.nbytes(), None, is_watched=False)
        weakref.finalize(storage, memory.release, allocation).atexit = False
    return tensor


def is_pinned(tensor: Tensor) -> bool:
    return hasattr(tensor.untyped_storage(), "is_page_locked")


def install() -> None:
    """torch has no allocator for the device, so storages are made and resized through the host's."""

    def new(cls: type, *arguments: Any, device: Any = None, **keywords: Any) -> UntypedStorage:
        if device is None or torch.device(device).type != "cuda":
            return torch._C.StorageBase.__new__(cls, *arguments, **keywords, **({"device": device} if device else {}))
        check_index(torch.device(device).index)
        is_given = bool(arguments) and not isinstance(arguments[0], int)
        return _on_device(UntypedStorage(*arguments, **keywords), is_written=is_given)

    def resize(storage: UntypedStorage, size: int) -> UntypedStorage:
        torch._C.StorageBase.resize_(getattr(storage, "host", storage), size)
        if hasattr(storage, "host"):
            _follow_resize(storage, is_written=False)
        return storage

    UntypedStorage.__new__, UntypedStorage.resize_ = new, resize


def _on_device(host: UntypedStorage, *, is_written: bool) -> UntypedStorage:
    storage = _device_name_for(host)
    storage.host = host
    _allocate(storage, host.nbytes() * is_written)
    return storage


def _adopt(storage: UntypedStorage) -> None:
    """It was made from a bare address, as by DLPack. Its writes go unseen, so its allocation counts as written."""
    address, size = storage.data_ptr(), storage.nbytes()
    with memory.heap() as heap:
        around = heap.at(address)
    if size and (around is None or around.is_freed or address + size > around.address + around.size):
        raise process.refusal("a tensor lies at an address that is not in this process's device memory")
    if around:
        around.is_watched, around.written = False, None
    storage.host, storage.allocation = torch._C._construct_storage_from_data_pointer(address, _HOST, size), None


def _device_name_for(host: UntypedStorage) -> UntypedStorage:
    return torch._C._construct_storage_from_data_pointer(host.data_ptr(), DEVICE, host.nbytes())


def _allocate(storage: UntypedStorage, written: int) -> None:
    """Its first `written` bytes hold values."""
    size, storage.allocation, storage.free = storage.nbytes(), None, lambda: None
    if not size:
        return
    allocation = storage.allocation = memory.allocate(storage.data_ptr(), size, storage.host, is_watched=True)
    storage.free = weakref.finalize(storage, _free, allocation)
    storage.free.atexit = False  # a program may still launch kernels as it exits
    usage.add(size)
    if written < size:
        allocation.forget()
        allocation.note_write(0, written)
        if size <= _MAX_FILLED:
            allocation.bytes[written:] = _UNWRITTEN


def _free(allocation: Allocation) -> None:
    usage.add(-allocation.size)
    memory.release(allocation)


def _follow_resize(storage: UntypedStorage, *, is_written: bool) -> None:
    host, size = storage.host, storage.nbytes()
    if (host.data_ptr(), host.nbytes()) != (storage.data_ptr(), size):
        storage.free()
        storage._swap_data_ptr_(torch._C._construct_storage_from_data_pointer(0, DEVICE, 0))
        storage._swap_data_ptr_(_device_name_for(host))
        _allocate(storage, host.nbytes() if is_written else size)


def _layout(tensor: Tensor) -> tuple[Any, ...]:
    return tensor.storage_offset(), tensor.shape, tensor.stride()


def _point(tensor: Tensor, storage: UntypedStorage, model: Tensor) -> None:
    torch.ops.aten.set_.source_Storage_storage_offset.redispatch(_CPU, tensor, storage, *_layout(model))


def _alias(blank: Tensor, storage: UntypedStorage, model: Tensor) -> Tensor:
    """A tensor like `model`, in that storage."""
    tensor = blank.view(model.dtype)
    _point(tensor, storage, model)
    torch._C._set_conj(tensor, model.is_conj())
    torch._C._set_neg(tensor, model.is_neg())
    return tensor


def _blank(device: torch.device) -> Tensor:
    """A tensor takes from the one that it views whether it is for inference only."""
    return _blank_for(device, torch.is_inference_mode_enabled())


@cache
def _blank_for(device: torch.device, is_for_inference: bool) -> Tensor:
    """Every tensor of the device descends from one that DLPack says is there."""
    tensor = torch.empty(16, dtype=torch.uint8)  # one element of the widest type
    if device == _HOST:
        return tensor
    capsule = torch._C._to_dlpack(tensor)
    prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = prototype(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
    ctypes.c_int32.from_address(address + _DLPACK_DEVICE_AT).value = _DLPACK_CUDA
    return torch._C._from_dlpack(capsule)
