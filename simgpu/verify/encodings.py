"""Data tiling: a dispatch's source takes plain matrices, but its kernel takes them as other dispatches packed them.

The pass that gives encodings their layouts is judged by feeding the kernel from what it made of those dispatches.
"""

import re
from collections.abc import Iterator
from dataclasses import replace

from simgpu.errors import InputError
from simgpu.frontends.mlir.logs import Log, Version
from simgpu.numerics.dtypes import Array
from simgpu.verify.constants import source_with_constants
from simgpu.verify.reference import Slot, Source, Tolerance
from simgpu.verify.trials import Trial, seeded_trials

_ENCODED_BINDING = re.compile(r"dispatch\.tensor<\w+:tensor<[^<>]*, #")
_ONLY_ENCODES = re.compile(r"^_encoding_\d|_set_encoding")


def is_encoded(version: Version) -> bool:
    return bool(_ENCODED_BINDING.search(version.function.text))


def _forms(log: Log, name: str, size: int) -> tuple[Source, Source]:
    """A dispatch just before its encodings get their layouts, and just after."""
    versions = log.versions(name)
    last = max((at for at, version in enumerate(versions[:-1]) if is_encoded(version)), default=None)
    if last is None:
        raise InputError("no pass gives it layouts")
    before, after = (source_with_constants(*log.read(version)[::-1], 0, size) for version in versions[last : last + 2])
    return before, after


def _encoders(log: Log, size: int) -> Iterator[tuple[Slot, Source]]:
    """Each with the encoded tensor that it makes."""
    for name in filter(_ONLY_ENCODES.search, log.kernels()):
        before, after = _forms(log, name, size)
        if (
            len(before.slots) == 2
            and before.slots[-1].encoding
            and not any(op.name == "linalg.generic" for op in before.function.walk())
        ):
            yield before.slots[-1], after


def _layout(slot: Slot) -> tuple[object, ...]:
    return slot.shape, slot.element, slot.encoding


class Packing:
    """Turns trials of a dispatch's `plain` form into trials of its `packed` one."""

    def __init__(self, log: Log, name: str, packed: Source) -> None:
        self.plain, self.packed = _forms(log, name, packed.size)[0], packed
        self.encoders = {_layout(slot): source for slot, source in _encoders(log, packed.size)}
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
            expected={self.slots[slot]: interval for slot, interval in trial.expected.items()},
            constants=self.packed.constants,
        )

    def _packed(self, slot: Slot, values: Array) -> Array:
        if encoder := self.encoders.get(_layout(slot)):
            (packed,) = encoder.evaluate({encoder.slots[0]: values}, Tolerance()).results.values()
            return packed.low.astype(values.dtype).reshape(self.slots[slot].shape)
        return values


def plain_trials(log: Log, name: str, packed: Source, tolerance: Tolerance, seed: int) -> tuple[Packing, list[Trial]]:
    packing = Packing(log, name, packed)
    trials = seeded_trials(packing.plain, tolerance, seed)
    packing(trials[0])  # fails here, if NumPy cannot evaluate an encoder
    return packing, trials
