"""Runs workgroups of a launch again, on copies of its buffers, to answer what the first run left open."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np

from simgpu.checks.races.influence import Influence
from simgpu.checks.races.sites import Extent, Sites
from simgpu.engine import dispatch
from simgpu.engine.access import Access
from simgpu.engine.batch import Group
from simgpu.engine.launch import Launch
from simgpu.engine.memory import accesses
from simgpu.engine.observer import Action, Observer
from simgpu.engine.spins import spin_loops
from simgpu.engine.storage import Storage, untouched
from simgpu.errors import InputError
from simgpu.numerics.dtypes import Array
from simgpu.program.buffers import Space
from simgpu.program.inputs import Scalar
from simgpu.program.ssa import Step
from simgpu.program.steps import Atomic, MemoryStep

_PAGE = 1 << 14
_EAGER_BYTES = 1 << 20  # copying that much costs less than watching each access
_NOISE_WORDS = 8191  # of eight bytes; a prime, so that no stride of a kernel repeats with it
_SIGN, _MODERATE = 0x81, 0x3E  # of the top byte: what is left to chance, and the exponent of a float near 1


@dataclass(frozen=True)
class Rerun:
    """It runs on one thread, in batches of one size, so its outcome does not depend on how the launch was divided.

    The launch's buffers must be as they were before it. They stay so.
    """

    launch: Launch
    sites: Sites
    workgroups: Sequence[int]
    varied: Mapping[Extent, bool] = field(default_factory=dict)  # see `variable_extents`

    def only(self, workgroups: Sequence[int]) -> Rerun:
        """Just those, unless workgroups can depend on each other."""
        waited_in = {space for loop in spin_loops(self.launch).values() for space in loop.spaces}
        if Space.GLOBAL in waited_in.union(extent.space for extent in self.sites.flags):
            return self
        return replace(self, workgroups=sorted(set(workgroups)))

    def with_other_inputs(self) -> Rerun:
        """Arrays vary as `variable_extents` says, and so do floating-point scalars."""
        launch, chance = self.launch, np.random.default_rng(0)
        arguments = [
            each._replace(values=np.asarray(chance.uniform(0.5, 1.5, each.values.shape)).astype(each.values.dtype))
            if isinstance(each, Scalar) and each.values.dtype.kind not in "biu"
            else each
            for each in launch.inputs.arguments
        ]
        inputs = replace(launch.inputs, arguments=arguments)
        if (values := launch.program.bind(inputs)) is not None:
            launch = Launch(launch.program, inputs, values, launch.workgroups)
        return replace(self, launch=launch, varied=variable_extents(self.launch, self.sites))

    def __call__(self, observers: Sequence[Observer]) -> bool:
        """Says whether it ran to its end."""
        original = self.launch
        launch = Launch(original.program, original.inputs, original.values, self.workgroups)
        try:
            return dispatch.run(launch, [_Copies(launch, self), *observers])
        except InputError:
            return False


def variable_extents(launch: Launch, sites: Sites) -> dict[Extent, bool]:
    """The inputs that can take other values without making it another launch; and whether each may change freely.

    Sizes, pointers, counters and the indices of writes are left alone. The indices of reads change in their lowest bit.
    """
    influence, reached = launch.program.analysis(Influence), launch.reached
    counters = [step for step in reached if isinstance(step, Atomic) and step in influence.heeded]
    fixed = {buffer for step in (*influence.layout_loads, *counters) for buffer in reached[step]}
    indices = {buffer for step in influence.index_loads for buffer in reached[step]}
    read = {buffer for step, buffers in reached.items() if step.result for buffer in buffers}
    return {
        extent: indices.isdisjoint(extent.starts)
        for extent in sites.global_extents
        if _is_argument(extent) and fixed.isdisjoint(extent.starts) and not read.isdisjoint(extent.starts)
    }


def _is_argument(extent: Extent) -> bool:
    return all(buffer.argument is not None for buffer in extent.starts)


def _outlives_launch(extent: Extent) -> bool:
    return all(buffer.outlives_launch for buffer in extent.starts)


class _Copies(Observer):
    """Puts copies in the place of the arguments and variables that are written or varied."""

    def __init__(self, launch: Launch, rerun: Rerun) -> None:
        self._copies: dict[int, tuple[_Copy, int]] = {}  # those that are filled lazily: by buffer id, with its start
        self._reached, storages = launch.reached, launch.memory.storages
        for extent in filter(_outlives_launch, dict.fromkeys([*rerun.sites.within(Space.GLOBAL), *rerun.varied])):
            originals = [(start, storages[buffer.id].bytes[0]) for buffer, start in extent.starts.items()]
            copy = _Copy(extent, originals, rerun.varied.get(extent))
            for buffer, start in extent.starts.items():
                octets = copy.bytes[None, start : start + buffer.size]
                octets.flags.writeable = storages[buffer.id].bytes.flags.writeable
                storages[buffer.id] = Storage(storages[buffer.id].buffer, octets)
                if extent.size > _EAGER_BYTES:
                    self._copies[buffer.id] = copy, start

    def before(self, step: Step) -> Action | None:
        if not isinstance(step, MemoryStep) or not any(buffer.id in self._copies for buffer in self._reached[step]):
            return None

        def fill(group: Group) -> None:
            for access in accesses(step, group):
                if found := self._copies.get(access.storage.buffer.id):
                    found[0].fill(access, found[1])

        return fill


class _Copy:
    """Of one extent. Each page of a large one is filled when it is first touched."""

    def __init__(self, extent: Extent, originals: list[tuple[int, Array]], varies_freely: bool | None) -> None:
        self.bytes = untouched(extent.size)
        self._originals, self._varies_freely = originals, varies_freely
        self._is_filled = np.zeros(extent.size // _PAGE + 1, bool)
        first = next(iter(extent.starts))
        self._element = first.element_bits // 8 if first.element_bits in (16, 32, 64) else 1
        self._phase = first.id * 1009  # so that no two buffers get the same noise
        for offset in range(0, extent.size if extent.size <= _EAGER_BYTES else 0, _PAGE):
            self._fill_page(offset)

    def fill(self, access: Access, start: int) -> None:
        offsets = np.where(access.active, access.offsets, 0) + start
        for byte in {*range(0, access.size, _PAGE), access.size - 1}:
            pages = np.minimum((offsets + byte) // _PAGE, len(self._is_filled) - 1)
            for page in np.unique(pages[~self._is_filled[pages]]).tolist():
                self._fill_page(page * _PAGE)
                self._is_filled[page] = True

    def _fill_page(self, first: int) -> None:
        page = self.bytes[first : first + _PAGE]
        for start, original in self._originals:
            part = original[max(first - start, 0) : max(first + len(page) - start, 0)]
            page[max(start - first, 0) :][: len(part)] = part
        if self._varies_freely is not None:
            noise = _noise(self._element)[(first // 8 + self._phase) % _NOISE_WORDS * 8 :][: len(page)]
            if self._varies_freely:
                page[:] = noise
            else:
                page[:: self._element] ^= noise[:: self._element] & 1


@cache
def _noise(element: int) -> Array:
    """Random elements of that many bytes. Read as floats of any format, they neither overflow nor vanish in a sum."""
    octets = np.random.default_rng(0).integers(0, 256, 8 * _NOISE_WORDS, np.uint8)
    octets[element - 1 :: element] = octets[element - 1 :: element] & _SIGN | _MODERATE
    return np.concatenate([octets, octets[:_PAGE]])
