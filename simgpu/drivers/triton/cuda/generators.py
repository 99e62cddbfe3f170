"""The device's random numbers. They come from torch's CPU algorithm, but from states of their own."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from simgpu.drivers.triton import process
from simgpu.drivers.triton.cuda.storages import DEVICE

_HostGenerator = torch._C.Generator
_lock = threading.RLock()


class _AnyGenerator(type(_HostGenerator)):  # type: ignore[misc]
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, _HostGenerator)


class Generator(_HostGenerator, metaclass=_AnyGenerator):  # type: ignore[valid-type, misc]
    """Stands for `torch.Generator`. Only the device's generators are really of this class."""

    device = DEVICE

    def __new__(cls, device: Any = "cpu") -> Any:
        return super().__new__(cls) if torch.device(device).type == "cuda" else _HostGenerator(device)

    def __reduce__(self) -> tuple[Any, ...]:
        return Generator, ("cuda",), super().__reduce__()[2]


DEFAULT = Generator("cuda")


@contextmanager
def drawing(generator: Any) -> Iterator[None]:
    """Some operators take no generator, so the host's default one is given the device's state for a while."""
    process.remark("torch's random numbers on the device are not those that a GPU draws from the same seed.")
    if generator is not None:
        if type(generator) is not Generator:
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
