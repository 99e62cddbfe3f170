"""What is known while a program's steps become instructions: its values' planes, and the lanes that are active."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from math import gcd, prod
from typing import Any, NamedTuple

import numpy as np

from simgpu.engine.launch import Launch
from simgpu.engine.native.divergence import Divergence
from simgpu.engine.native.planes import Emitter, Instruction, Plane, Unsupported, container
from simgpu.engine.native.routines import control
from simgpu.engine.native.routines.calls import routine
from simgpu.numerics.dtypes import Array, integer_dtype
from simgpu.program.buffers import Buffer
from simgpu.program.opcodes import Compute
from simgpu.program.program import Program
from simgpu.program.ssa import BasicBlock, Step, Value
from simgpu.program.steps import Doubt, MemoryStep
from simgpu.program.types import width_of
from simgpu.program.values import THREAD_AXES

Planes = Sequence[Plane]  # a value's elements, laid flat


class Held(NamedTuple):
    """Planes, and how an array holds them."""

    planes: Planes
    dtype: np.dtype[Any]
    shape: tuple[int, ...]


class HostCall(NamedTuple):
    """A function of arrays, which Python runs on all the workgroups of a batch at once."""

    function: Compute
    operands: Sequence[Held]
    result: Held


class Access(NamedTuple):
    """One of a memory step's addresses, in the lanes that share a buffer."""

    step: MemoryStep
    run: int  # which of the addresses
    buffers: Sequence[Buffer] | None  # that it may be in; None is any
    id: Plane
    positions: Plane  # see `routines.memory`
    offsets: Plane  # the same, but in private memory from the start of the lane's copy
    active: Plane


class Shadow(dict[Value, Planes]):
    """Planes for each value that it `follows`. They are carried along edges, and out of loops."""

    def follows(self, value: Value) -> bool:
        return True


class Instrument:
    """The twin of an `Observer`. It adds instructions that stop the code wherever the observer might have something to
    say, and so leaves the saying to the interpreter. A needless stop costs only time."""

    shadow: Shadow | None = None

    def __init__(self, lowering: Lowering) -> None:
        self.lowering, self.emit, self.program = lowering, lowering.emit, lowering.program

    def begin(self) -> None:
        """At the start of a workgroup."""

    def before(self, step: Step) -> None:
        """Terminators too."""

    def access(self, access: Access) -> None:
        """Before the bytes move."""

    def after(self, step: Step) -> None:
        pass

    def end(self) -> None:
        """Once all steps are lowered."""

    def bind(self, launch: Launch, table: Array) -> object:
        """Fills in its columns of the buffer table. What it gives is kept until the launch ends."""
        return None


class _Values(Shadow):
    def __init__(self, lowering: Lowering) -> None:
        self._lowering = lowering

    def __missing__(self, value: Value) -> Planes:
        lowering, width, slot = self._lowering, plane_width(value), value.slot
        if (contents := lowering.known(value)) is not None:
            self[value] = lowering.planes_of(contents, width)
            return self[value]
        assert value.late is not None
        is_varying, shape = lowering.divergence.varies(value), lowering.threads

        def element(index: int) -> Callable[[Launch], Array]:
            return lambda launch: _by_element(launch.values[slot], width, shape)[index]

        elements = range(prod(value.shape))
        self[value] = [lowering.emit.bound_late(width, element(each), is_varying=is_varying) for each in elements]
        return self[value]


class Lowering:
    def __init__(self, program: Program) -> None:
        workgroup = program.workgroup
        self.program, self.emit = program, Emitter(workgroup)
        self.divergence = program.analysis(Divergence)
        self.threads = 1, workgroup.waves, workgroup.wave
        self.values = _Values(self)
        self.instruments: list[Instrument] = []
        present = np.ones(1, bool) if program.whole_waves else workgroup.thread_ids.ravel() < workgroup.threads
        self.present = self.mask = self.emit.constant(present, 1)  # the second has the lanes that are in this block
        self.block = program.blocks[0]
        self.folded: dict[Value, Array] = {}  # what has proved constant, now that it is known which lanes are active
        self.local_memory: dict[int, int] = {}  # by buffer id: its place
        self.host_calls: dict[Instruction, HostCall] = {}
        self.visits: dict[int, BasicBlock] = {}  # by flag
        self.doubts: dict[int, Doubt] = {}  # likewise
        self.clamped = self.emit.number(0, 1)  # at any address so far of the step that is being lowered
        self._shared: dict[Hashable, Plane] = {}
        self.tables: dict[tuple[Any, ...], Array] = {}

    def known(self, value: Value) -> Array | None:
        return self.folded.get(value) if value.constant is None else value.constant

    def one(self, value: Value) -> Plane:
        """Of a scalar."""
        return self.values[value][0]

    def active(self, step: Step) -> Plane:
        return self.mask if step.predicate is None else self.emit.both(self.mask, self.one(step.predicate))

    def shared(self, key: Hashable, width: int, contents: Callable[[Launch], Any]) -> Plane:
        """A number that each launch binds, once for all steps."""
        if key not in self._shared:
            self._shared[key] = self.emit.bound_late(width, contents)
        return self._shared[key]

    def planes_of(self, contents: Array, width: int) -> Planes:
        return [self.emit.constant(each, width) for each in _by_element(contents, width, self.threads)]

    def array_of(self, mask: Plane) -> Array | None:
        """A constant mask, as the interpreter holds it."""
        if mask.constant is None:
            return None
        return (
            mask.constant.reshape(self.threads) if mask.is_varying else mask.constant.repeat(self.emit.wave)[None, None]
        )

    def zeros(self, value: Value) -> Planes:
        return [self.emit.number(0, plane_width(value))] * prod(value.shape)

    def held(self, value: Value) -> Held:
        return Held(self.values[value], value.dtype, value.shape)

    def on_host(
        self,
        function: Compute,
        operands: Sequence[Held],
        dtype: np.dtype[Any],
        shape: tuple[int, ...],
        is_varying: bool,
    ) -> Planes:
        width = 1 if dtype == np.bool_ else container(8 * dtype.itemsize)
        results = [Plane(width, is_varying) for _ in range(prod(shape))]
        # A function may count on the execution mask to have all its lanes.
        operands = [
            each._replace(planes=list(map(self.emit.spread, each.planes)))
            if is_varying and each.dtype == np.bool_
            else each
            for each in operands
        ]
        self.emit.meet()
        inputs = [plane for operand in operands for plane in operand.planes]
        instruction = self.emit.add(Instruction(routine(control.host), results, inputs, has_effect=False))
        for plane in results:
            plane.origin = instruction
        self.host_calls[instruction] = HostCall(function, operands, Held(results, dtype, shape))
        return results

    def repack(self, planes: Planes, old: int, new: int, count: int) -> Planes:
        """Elements of `old` bits as so many of `new` bits. Any that are missing are zeros."""
        if old == new:
            return planes
        unit, emit = gcd(old, new), self.emit
        pieces = [
            emit.field(plane, start, unit) if old > unit else plane for plane in planes for start in range(0, old, unit)
        ]
        per_element = new // unit
        pieces += [emit.number(0, container(unit))] * (count * per_element - len(pieces))
        return [
            emit.join(pieces[first : first + per_element], unit) for first in range(0, count * per_element, per_element)
        ]


def plane_width(value: Value) -> int:
    width = container(width_of(value.type))
    if max(width, 8) != 8 * value.dtype.itemsize:
        raise Unsupported(f"values of type {value.type}")
    return width


def _by_element(contents: Array, width: int, threads: tuple[int, ...]) -> Array:
    """`[element, lane]`. The second axis is 1 if the array has no axis of waves or lanes."""
    bits, shape = contents.view(integer_dtype(width)), contents.shape[THREAD_AXES:]
    if contents.shape[1] * contents.shape[2] > 1:
        bits = np.broadcast_to(bits, threads + shape)
    return bits.reshape(-1, prod(shape)).T
