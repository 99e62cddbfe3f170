"""Data tiling: a dispatch's source takes plain matrices, but its kernel takes them as other dispatches packed them.

The pass that gives encodings their layouts is judged by feeding the kernel from what it made of those dispatches.
"""

import re
from contextlib import suppress
from dataclasses import replace

import numpy as np

from simgpu.errors import InputError
from simgpu.frontends.mlir.logs import Log, Version
from simgpu.numerics.dtypes import Array
from simgpu.verify.constants import on_same_constants, source_with_constants
from simgpu.verify.reference import Interval, Slot, Source, Tolerance
from simgpu.verify.reference.shapes import SizeError
from simgpu.verify.sizes import Pairs
from simgpu.verify.trials import Trial, all_trials

_ENCODED_BINDING = re.compile(r"dispatch\.tensor<\w+:tensor<[^<>]*, #")
_ONLY_ENCODES = re.compile(r"^_encoding_\d|_set_encoding")


def is_encoded(version: Version) -> bool:
    return bool(_ENCODED_BINDING.search(version.function.text))


def _forms(log: Log, name: str, wanted: Pairs | None = None) -> tuple[Source, Source]:
    """A dispatch just before its encodings get their layouts, and just after."""
    versions = log.versions(name)
    last = max((at for at, version in enumerate(versions[:-1]) if is_encoded(version)), default=None)
    if last is None:
        raise InputError("no pass gives it layouts")
    before = source_with_constants(*log.read(versions[last])[::-1], 0, wanted)
    return before, on_same_constants(before, *log.read(versions[last + 1])[::-1])


def _encoder(log: Log, slot: Slot) -> Source:
    """The dispatch that makes this encoded tensor, and does nothing else."""
    for name in filter(_ONLY_ENCODES.search, log.kernels()):
        with suppress(SizeError):
            before, after = _forms(log, name, lambda source: zip(source.slots[-1].shape, slot.shape))
            packs = len(before.slots) == 2 and not any(op.name == "linalg.generic" for op in before.function.walk())
            if packs and _layout(before.slots[-1]) == _layout(slot):
                return after
    raise InputError("no dispatch only packs it")


def _layout(slot: Slot) -> tuple[object, ...]:
    return slot.shape, slot.element, slot.encoding


class Packing:
    """Turns trials of a dispatch's `plain` form into trials of its `packed` one."""

    def __init__(self, log: Log, name: str, kernel: Source) -> None:
        self.plain = _forms(log, name)[0]
        packed = self.packed = on_same_constants(self.plain, kernel.function, kernel.module, len(kernel.constants))
        self.encoders = {_layout(slot): _encoder(log, slot) for slot in self.plain.slots if slot.encoding}
        self.slots = dict(zip(self.plain.slots, packed.slots))
        if len(self.plain.slots) != len(packed.slots) or not all(map(self._fits, self.plain.slots, packed.slots)):
            raise InputError("its tensors are not all plain, or made by a dispatch that only packs")

    def _fits(self, slot: Slot, own: Slot) -> bool:
        if not slot.encoding:
            return replace(slot, offset=own.offset) == own
        encoder = self.encoders.get(_layout(slot))
        return bool(encoder and not slot.written and encoder.slots[-1].size == own.size)

    def __call__(self, trial: Trial) -> Trial:
        return replace(
            trial,
            inputs={self.slots[slot]: self._packed(slot, values) for slot, values in trial.inputs.items()},
            expected=self._renamed(trial.expected),
            constants=self.packed.constants,
            within=lambda tolerance: self._renamed(trial.within(tolerance) if trial.within else trial.expected),
        )

    def _renamed(self, results: dict[Slot, Interval]) -> dict[Slot, Interval]:
        return {self.slots[slot]: interval for slot, interval in results.items()}

    def _packed(self, slot: Slot, values: Array) -> Array:
        if encoder := self.encoders.get(_layout(slot)):
            (packed,) = encoder.evaluate({encoder.slots[0]: values}, Tolerance()).results.values()
            with np.errstate(all="ignore"):
                return packed.low.astype(values.dtype).reshape(self.slots[slot].shape)
        return values


def plain_trials(log: Log, name: str, packed: Source, tolerance: Tolerance, seed: int) -> tuple[Packing, list[Trial]]:
    packing = Packing(log, name, packed)
    trials = all_trials(packing.plain, tolerance, seed)
    packing(trials[0])  # fails here, if NumPy cannot evaluate an encoder
    return packing, trials
