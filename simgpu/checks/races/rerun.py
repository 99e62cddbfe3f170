"""Runs workgroups of a launch again, on copies of its buffers, to answer what the first run left open."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cache
from typing import TypeGuard

import numpy as np

from simgpu.checks.races.influence import Influence
from simgpu.checks.races.sites import Extent, Sites
from simgpu.engine import dispatch
from simgpu.engine.access import Access
from simgpu.engine.batch import Group
from simgpu.engine.findings import Findings
from simgpu.engine.launch import Launch
from simgpu.engine.memory import accesses
from simgpu.engine.observer import Action, Interruption, Observer
from simgpu.engine.spins import spin_loops
from simgpu.engine.storage import Storage, untouched
from simgpu.errors import InputError
from simgpu.numerics.dtypes import Array
from simgpu.program.buffers import Space
from simgpu.program.inputs import Argument, Memory, Scalar
from simgpu.program.ssa import Step
from simgpu.program.steps import Atomic, MemoryStep

_PAGE = 1 << 14
_EAGER_BYTES = 1 << 20  # copying that much costs less than watching each access
_NOISE_WORDS = 8191  # of eight bytes; a prime, so that no stride of a kernel repeats with it
_SIGN, _MODERATE = 0x81, 0x3E  # of the top byte: what is left to chance, and the exponent of a float near 1
_NUDGES = 4  # trials; two equal integers stay equal in one with a chance of a quarter


class Variation(Enum):
    """What becomes of each element of an array."""

    ANY = auto()
    LOWEST_BIT = auto()  # may flip
    LOW_BITS = auto()  # two of them
    RAISED = auto()  # by up to 3


@dataclass(frozen=True)
class Rerun:
    """It runs on one thread, in batches of one size, so its outcome does not depend on how the launch was divided.

    The launch's buffers must be as they were before it. They stay so.
    """

    launch: Launch
    sites: Sites
    workgroups: Sequence[int]
    varied: Mapping[Extent, Variation] = field(default_factory=dict)
    seed: int = 0
    is_contrary: bool = False  # its atomics come in the opposite order
    others: Sequence[Observer] = ()  # that watch besides those it is called with
    findings: Findings | None = None  # takes the engine's own

    def only(self, workgroups: Iterable[int]) -> Rerun:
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
        return replace(self._given(arguments), varied=variable_extents(launch, self.sites))

    def with_other_integers(self, written: Collection[Extent]) -> Iterator[Rerun]:
        """Those that `with_other_inputs` keeps are nudged, if they go into what is written to those extents.

        So is a scalar of zero. Such a launch may not be a valid one: see `footprint`.
        """
        launch, influence = self.launch, self.launch.program.analysis(Influence)
        loads = influence.loads_behind(site.step for extent in written for site in extent.sites)
        sources = _extents_of(loads, launch, self.sites) - variable_extents(launch, self.sites).keys()
        sources -= _extents_of([*influence.pointer_loads, *influence.heeded], launch, self.sites)
        nudged = [extent for extent in sources if not _holds_booleans(extent, launch)]
        for seed in range(_NUDGES if nudged else 0):
            yield replace(
                self, varied=dict.fromkeys(nudged, (Variation.LOW_BITS, Variation.RAISED)[seed % 2]), seed=seed
            )
        arguments = launch.inputs.arguments
        if any(map(_is_zero, arguments)):
            ones = [each._replace(values=np.ones_like(each.values)) if _is_zero(each) else each for each in arguments]
            yield replace(self._given(ones), varied=variable_extents(launch, self.sites))

    def _given(self, arguments: Sequence[Argument]) -> Rerun:
        """Unchanged, if the program does not serve those arguments."""
        launch, inputs = self.launch, replace(self.launch.inputs, arguments=arguments)
        with suppress(InputError):
            if (values := launch.program.bind(inputs)) is not None:
                return replace(self, launch=Launch(launch.program, inputs, values, launch.workgroups))
        return self

    def __call__(self, observers: Sequence[Observer]) -> bool:
        """Says whether it ran to its end."""
        original = self.launch
        launch = Launch(original.program, original.inputs, original.values, self.workgroups)
        launch.is_contrary, launch.findings = self.is_contrary, self.findings or launch.findings
        try:
            return dispatch.run(launch, [_Copies(launch, self), *self.others, *observers])
        except (InputError, Interruption):
            return False


def variable_extents(launch: Launch, sites: Sites) -> dict[Extent, Variation]:
    """The inputs that can take other values without making it another launch.

    Sizes, pointers, counters and the indices of writes are left alone. The indices of reads change in their lowest bit.
    """
    influence, reached = launch.program.analysis(Influence), launch.reached
    counters = [step for step in reached if isinstance(step, Atomic) and step in influence.heeded]
    fixed = {buffer for step in (*influence.layout_loads, *counters) for buffer in reached[step]}
    indices = {buffer for step in influence.index_loads for buffer in reached[step]}
    read = {buffer for step, buffers in reached.items() if step.result for buffer in buffers}
    return {
        extent: Variation.ANY if indices.isdisjoint(extent.starts) else Variation.LOWEST_BIT
        for extent in sites.global_extents
        if _is_input(extent) and fixed.isdisjoint(extent.starts) and not read.isdisjoint(extent.starts)
    }


def _extents_of(steps: Iterable[MemoryStep], launch: Launch, sites: Sites) -> set[Extent]:
    """The inputs among those that they may touch."""
    buffers = {buffer for step in steps for buffer in launch.reached[step]}
    return {extent for extent in sites.global_extents if _is_input(extent) and not buffers.isdisjoint(extent.starts)}


def _holds_booleans(extent: Extent, launch: Launch) -> bool:
    buffer, given = next(iter(extent.starts)), [*launch.inputs.arguments, *launch.inputs.reachable]
    arrays = (each for each in given if isinstance(each, Memory) and each.name == buffer.name)
    return buffer.element_bits == 1 or any(array.dtype == bool for array in arrays)


def _is_zero(argument: Argument) -> TypeGuard[Scalar]:
    return isinstance(argument, Scalar) and argument.values.dtype.kind in "iu" and not argument.values.any()


def _is_input(extent: Extent) -> bool:
    """An argument, or a variable that is the host's to fill."""
    return all(buffer.outlives_launch and (buffer.left_to_host or not buffer.symbol) for buffer in extent.starts)


def _outlives_launch(extent: Extent) -> bool:
    return all(buffer.outlives_launch for buffer in extent.starts)


class _Copies(Observer):
    """Puts copies in the place of the arguments and variables that are written or varied."""

    def __init__(self, launch: Launch, rerun: Rerun) -> None:
        self._copies: dict[int, tuple[_Copy, int]] = {}  # those that are filled lazily: by buffer id, with its start
        self._reached, storages = launch.reached, launch.memory.storages
        for extent in filter(_outlives_launch, dict.fromkeys([*rerun.sites.within(Space.GLOBAL), *rerun.varied])):
            originals = [(start, storages[buffer.id].bytes[0]) for buffer, start in extent.starts.items()]
            copy = _Copy(extent, originals, rerun.varied.get(extent), rerun.seed)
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

    def __init__(
        self, extent: Extent, originals: list[tuple[int, Array]], variation: Variation | None, seed: int
    ) -> None:
        self.bytes = untouched(extent.size)
        self._originals, self._variation = originals, variation
        self._is_filled = np.zeros(extent.size // _PAGE + 1, bool)
        first = next(iter(extent.starts))
        self._element = first.element_bits // 8 if first.element_bits in (16, 32, 64) else 1
        self._phase = first.id * 1009 + seed * 2003  # so that no two buffers or trials get the same noise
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
        if self._variation:
            noise = _noise(self._element)[(first // 8 + self._phase) % _NOISE_WORDS * 8 :][: len(page)]
            # Of a single byte of noise, only the highest and the lowest bit are left to chance.
            lowest, chance = page[:: self._element], noise[:: self._element] & 1 | noise[:: self._element] >> 7 << 1
            if self._variation is Variation.ANY:
                page[:] = noise
            elif self._variation is Variation.RAISED:
                lowest += chance
            else:
                lowest ^= chance if self._variation is Variation.LOW_BITS else chance & 1


@cache
def _noise(element: int) -> Array:
    """Random elements of that many bytes. Read as floats of any format, they neither overflow nor vanish in a sum."""
    octets = np.random.default_rng(0).integers(0, 256, 8 * _NOISE_WORDS, np.uint8)
    octets[element - 1 :: element] = octets[element - 1 :: element] & _SIGN | _MODERATE
    return np.concatenate([octets, octets[:_PAGE]])
