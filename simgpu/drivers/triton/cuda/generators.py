"""The device's random numbers. A generator's state is a seed and an offset, as on a GPU.

For each operator, torch's CPU algorithm starts afresh from that pair.
"""

import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self
from weakref import WeakValueDictionary

import torch

from simgpu.drivers.triton import process
from simgpu.drivers.triton.cuda.storages import DEVICE

_STEP = 4  # of the offset, which is always a multiple of this
_HostGenerator = torch._C.Generator
_on_device = WeakValueDictionary[int, Any]()  # an operator is given a new Python object for the same generator
_lock = threading.RLock()


class _AnyGenerator(type(_HostGenerator)):  # type: ignore[misc]
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, _HostGenerator)


class Generator(_HostGenerator, metaclass=_AnyGenerator):  # type: ignore[valid-type, misc]
    """Stands for `torch.Generator`. Only the device's generators are really of this class."""

    device = DEVICE
    _offset = 0

    def __new__(cls, device: Any = "cpu") -> Any:
        if torch.device(device).type != "cuda":
            return _HostGenerator(device)
        generator = super().__new__(cls)
        _on_device[generator._cdata] = generator
        return generator

    def manual_seed(self, seed: int) -> Self:
        super().manual_seed(seed)
        return self.set_offset(0)

    def seed(self) -> int:
        self.set_offset(0)
        return super().seed()

    def get_offset(self) -> int:
        return self._offset

    def set_offset(self, offset: int) -> Self:
        self._offset = offset
        return self

    def get_state(self) -> torch.Tensor:
        return torch.tensor([self.initial_seed(), self._offset], dtype=torch.uint64, device="cpu").view(torch.uint8)

    def set_state(self, state: torch.Tensor) -> Self:
        if state.nbytes != 16:
            raise RuntimeError("RNG state is wrong size")
        seed, offset = state.view(torch.uint64).tolist()
        return self.manual_seed(seed).set_offset(offset)

    __setstate__ = set_state

    def clone_state(self) -> "Generator":
        return Generator("cuda").set_state(self.get_state())

    def __reduce__(self) -> tuple[Any, ...]:
        return Generator, ("cuda",), self.get_state()


DEFAULT = Generator("cuda")


@contextmanager
def drawing(given: Any) -> Iterator[None]:
    """Some operators take no generator, so the host's default one is borrowed for a while."""
    process.remark("torch's random numbers on the device are not those that a GPU draws from the same seed.")
    generator, host = (DEFAULT, torch.default_generator) if given is None else (_on_device.get(given._cdata), given)
    if generator is None:
        raise RuntimeError("Expected a 'cuda' device type for generator but found 'cpu'")
    with _lock:
        own, offset = _HostGenerator.get_state(host), generator.get_offset()
        start = random.Random(generator.initial_seed()).getrandbits(32)  # or the host would draw the same numbers
        _HostGenerator.manual_seed(host, start + offset)
        generator.set_offset(offset + _STEP)
        try:
            yield
        finally:
            _HostGenerator.set_state(host, own)


def install() -> None:
    torch.Generator = Generator
    torch.cuda.default_generators = (DEFAULT,)
