"""The device's random numbers. They come from torch's CPU algorithm, but from states of their own."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakValueDictionary

import torch

from simgpu.drivers.triton import process
from simgpu.drivers.triton.cuda.storages import DEVICE

_HostGenerator = torch._C.Generator
_on_device = WeakValueDictionary[int, Any]()  # an operator is given a new Python object for the same generator
_lock = threading.RLock()


class _AnyGenerator(type(_HostGenerator)):  # type: ignore[misc]
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, _HostGenerator)


class Generator(_HostGenerator, metaclass=_AnyGenerator):  # type: ignore[valid-type, misc]
    """Stands for `torch.Generator`. Only the device's generators are really of this class."""

    device = DEVICE

    def __new__(cls, device: Any = "cpu") -> Any:
        if torch.device(device).type != "cuda":
            return _HostGenerator(device)
        generator = super().__new__(cls)
        _on_device[generator._cdata] = generator
        return generator

    def clone_state(self) -> "Generator":
        return Generator("cuda").set_state(self.get_state())

    def __reduce__(self) -> tuple[Any, ...]:
        return Generator, ("cuda",), super().__reduce__()[2]


DEFAULT = Generator("cuda")


@contextmanager
def drawing(generator: Any) -> Iterator[None]:
    """Some operators take no generator, so the host's default one is given the device's state for a while."""
    process.remark("torch's random numbers on the device are not those that a GPU draws from the same seed.")
    if generator is not None:
        if generator._cdata not in _on_device:
            raise RuntimeError("Expected a 'cuda' device type for generator but found 'cpu'")
        yield
        return
    host = torch.default_generator
    with _lock:
        own = host.get_state()
        host.set_state(DEFAULT.get_state())
        try:
            yield
        finally:
            DEFAULT.set_state(host.get_state())
            host.set_state(own)


def install() -> None:
    torch.Generator = Generator
    torch.cuda.default_generators = (DEFAULT,)
