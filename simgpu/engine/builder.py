"""Builds a program from steps. What can be worked out from constants and thread ids is worked out here, once."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from simgpu.engine import steps
from simgpu.engine.allocations import refuse_carried
from simgpu.engine.batch import Group
from simgpu.engine.buffers import Buffer, Space, null_buffer
from simgpu.engine.flow import find_deaths, rank_nodes
from simgpu.engine.fusion import fuse_loads
from simgpu.engine.memory import Atomic, Load, Store
from simgpu.engine.packing import bit_size, repacker
from simgpu.engine.program import Branch, Edge, Exit, Geometry, Jump, Node, Program, Terminator, Wait
from simgpu.engine.steps import Compute, Step, Undefined
from simgpu.engine.values import THREAD_AXES, UNIFORM, Datum, Pointer, Register, dtype_of, map_registers, registers_in
from simgpu.fidelity import Inexact, Level
from simgpu.ir.core import Op
from simgpu.ir.types import I1, I32, INDEX, Type, shape_of, width_of
from simgpu.machine.targets import Target
from simgpu.numerics.dtypes import Array

AnyStep = TypeVar("AnyStep", bound=Step)
Undefineds = Undefined | Sequence[Undefined] | None

_MAX_FOLDED_BYTES = 1 << 16  # known values stay for good, so big ones are left to die at run time


class Builder:
    """`observed` programs carry what only observers need: poison, promises and fences."""

    def __init__(self, target: Target, geometry: Geometry, entry: Op, observed: bool) -> None:
        self.target = target
        self.geometry = geometry
        self.wave = geometry.wave
        self.observed = observed
        self.op = entry  # the user's operation that is being decoded
        self.name = entry.name  # the operation whose meaning is at work
        self.buffers = [null_buffer()]
        self.node = self._entry = Node(parameters=[])
        self._allocations: dict[int, tuple[Op, Node]] = {}  # by buffer id: those that are new each time they run
        self._led_to: set[Node] = set()
        self._registers: list[Array | None] = []
        self._integers: dict[tuple[int, Type], Register] = {}

    # Values

    def register(self, type: Type) -> Register:
        return Register(self._new_slot(), type)

    def known(self, values: Array, type: Type, *, literal: bool = False) -> Register:
        """A value that is the same in every workgroup: `[1, wave, lane, *vector]`, in the type's dtype."""
        register = self.register(type)
        self._settle(register, values, literal)
        return register

    def constant(self, value: Any, type: Type = INDEX) -> Register:
        """A number (integers wrap), or an array that broadcasts to the vector's shape."""
        dtype, shape = dtype_of(type), shape_of(type)
        if not isinstance(value, int) or dtype.kind not in "ub":
            values = np.asarray(value).astype(dtype)
            return self.known(np.broadcast_to(values, UNIFORM + shape), type, literal=True)
        if (value, type) not in self._integers:
            values = np.full(UNIFORM + (1,) * len(shape), int(value) % (1 << width_of(type)), dtype)
            spread = np.broadcast_to(values, UNIFORM + shape) if shape else values
            self._integers[value, type] = self.known(spread, type, literal=True)
        return self._integers[value, type]

    def zeros(self, type: Type) -> Register:
        """All bits clear."""
        return self.constant(np.zeros((), dtype_of(type)), type)

    def poison(self, type: Type, reason: str, kind: str = "poison") -> Register:
        zero = np.zeros((), dtype_of(type))  # which refuses a type that no register holds
        if not self.observed:
            return self.known(np.broadcast_to(zero, UNIFORM + shape_of(type)), type)
        return self.add(steps.Indeterminate(result=self.register(type), reason=reason, kind=kind)).result

    def state(self, get: Callable[[Group], Array], type: Type) -> Register:
        return self.add(steps.State(result=self.register(type), get=get)).result

    def active(self) -> Register:
        """The execution mask, as an i1 whose lane axis is whole."""
        lanes = np.ones((1, 1, self.wave), bool)
        return self.state(lambda group: group.mask & lanes, I1)

    def lane_ids(self, type: Type = INDEX) -> Register:
        return self.known(np.arange(self.wave).astype(dtype_of(type)).reshape(1, 1, -1), type)

    # Computation: see `steps` for what each kind promises.

    def elementwise(self, compute: Compute, *operands: Register, type: Type, undefined: Undefineds = None) -> Register:
        if any(operand.shape != shape_of(type) for operand in operands):
            raise self.op.error("its operands and result must have the same shape")
        return self._pure(steps.Elementwise, compute, operands, type, undefined)

    def move(
        self,
        compute: Compute,
        *moved: Register,
        type: Type,
        controls: Sequence[Register] = (),
        undefined: Undefineds = None,
        across_lanes: bool = False,
    ) -> Register:
        """`compute(*moved, *controls)`."""
        if any(operand.dtype != dtype_of(type) for operand in moved):
            raise self.op.error("its operands and result must have the same element type")
        operands = (*moved, *controls)
        return self._pure(steps.Move, compute, operands, type, undefined, moved=len(moved), across_lanes=across_lanes)

    def repack(self, value: Register, type: Type) -> Register:
        if value.type == type:
            return value
        if bit_size(value.type) != bit_size(type):
            raise self.op.error(f"{value.type} and {type} differ in size")
        return self._pure(steps.Repack, repacker(value.type, type), (value,), type, None)

    def reduce(
        self,
        compute: Compute,
        *operands: Register,
        type: Type,
        undefined: Undefineds = None,
        across_lanes: bool = False,
    ) -> Register:
        return self._pure(steps.Reduce, compute, operands, type, undefined, across_lanes=across_lanes)

    def matrix(self, compute: Compute, *operands: Register, instruction: Any, layouts: Sequence[Array]) -> Register:
        result = self.register(operands[2].type)
        step = steps.Matrix(
            operands=operands, result=result, compute=compute, instruction=instruction, layouts=tuple(layouts)
        )
        return self.add(step).result

    def promise(self, value: Register, undefined: Undefined, *controls: Register) -> Register:
        """`value`, but undefined where `undefined.where(value, *controls)` is true."""
        if not self.observed:
            return value
        return self.move(lambda value, *_: value, value, type=value.type, controls=controls, undefined=undefined)

    def require(self, broken: Compute, *operands: Register, kind: str, message: str) -> None:
        known = [operand.known for operand in operands]
        if self.observed and (any(values is None for values in known) or broken(*known).any()):
            self.add(steps.Require(operands=operands, broken=broken, kind=kind, message=message))

    def function(self, build: Callable[..., Register], *types: Type) -> Compute:
        """Turns what `build` makes of registers of those types into one function of arrays."""
        outer, observed, inner = self.node, self.observed, Node()
        self.node, self.observed = inner, False
        inputs = tuple(map(self.register, types))
        output = build(*inputs)
        body = [step for step in inner.steps if isinstance(step, steps.Pure)]
        if self.node is not inner or any(not step.passive for step in inner.steps if step not in body):
            raise self.op.error("only arithmetic is modelled in its body")
        self.node, self.observed = outer, observed
        outer.inexact |= inner.inexact
        if len(body) == 1 and (body[0].operands, body[0].result) == (inputs, output):
            return body[0].compute
        used = {output, *(operand for step in body for operand in step.operands)} - {step.result for step in body}
        if any(register.known is None for register in used.difference(inputs)):
            raise self.op.error("its body uses a value from outside that is not constant, which is not modelled")

        def compute(*arrays: Array) -> Array:
            values: dict[Register, Any] = {register: register.known for register in used} | dict(zip(inputs, arrays))
            for step in body:
                values[step.result] = step.compute(*(values[operand] for operand in step.operands))
            return values[output]

        return compute

    def inexact(self, level: Level, op: Op | None = None) -> None:
        """Records the fidelity of the current operation, or of the given one, should this place be reached."""
        if level is not Level.EXACT:
            op = op or self.op
            self.node.inexact.add(Inexact(op.line, op.name, level))

    # Memory: see `memory` for the options.

    def allocate(self, buffer: Buffer) -> Pointer:
        buffer.id, buffer.line = len(self.buffers), self.op.line
        self.buffers.append(buffer)
        if buffer.space is Space.PRIVATE or buffer.scratch:
            self._allocations[buffer.id] = self.op, self.node
        return Pointer(self.constant(buffer.id, I32), self.constant(0))

    def load(self, pointer: Pointer, type: Type, **options: Any) -> Register:
        return self.add(Load(pointer=pointer, type=type, result=self.register(type), **options)).result

    def store(self, pointer: Pointer, value: Register, **options: Any) -> None:
        self.add(Store(pointer=pointer, type=value.type, values=(value,), **options))

    def atomic(self, pointer: Pointer, combine: Compute, *values: Register, **options: Any) -> Register:
        type = values[0].type
        step = Atomic(pointer=pointer, type=type, values=values, combine=combine, result=self.register(type), **options)
        return self.add(step).result

    # Synchronisation

    def notice(self, event: object) -> None:
        if self.observed:
            self.add(steps.Notice(event=event))

    def arrive(self) -> None:
        self.add(steps.Arrive())

    def wait(self) -> None:
        after = Node()
        self._end(Wait(edges=(self._edge(after, ()),)))
        self.enter(after)

    # Control flow. A node is entered once an edge leads to it, and is ended by a jump, a branch or an exit.

    def enter(self, node: Node) -> list[Datum]:
        """Goes on building in `node`, and gives its parameters."""
        assert node.parameters is not None
        self.node = node
        return node.parameters

    def jump(self, node: Node, data: Sequence[Datum] = ()) -> None:
        self._end(Jump(edges=(self._edge(node, data),)))

    def branch(
        self, condition: Register, then: Node, otherwise: Node, data: Sequence[Datum] = (), other: Sequence[Datum] = ()
    ) -> None:
        edges = (self._edge(then, data), self._edge(otherwise, other))
        if condition.type != I1:
            raise self.op.error(f"its condition must be an i1, not {condition.type}")
        if condition.known is not None and condition.known.min() == condition.known.max():
            self._end(Jump(edges=edges[:1] if condition.known.all() else edges[1:]))
        else:
            self._end(Branch(operands=(condition,), edges=edges))

    def exit(self, results: Sequence[Register] = ()) -> None:
        self._end(Exit(operands=tuple(results)))

    def finish(self, results: Sequence[Register] = ()) -> Program:
        self.exit(results)
        nodes, endless = rank_nodes(self._entry, self._new_slot)
        refuse_carried(nodes, self._allocations)
        for node in () if self.observed else nodes:
            fuse_loads(self, node)
        find_deaths(nodes)
        return Program(self.target, self.geometry, nodes, self._registers, self.buffers, list(results), endless)

    def add(self, step: AnyStep) -> AnyStep:
        self.node.steps.append(self._stamp(step))
        return step

    def _stamp(self, step: AnyStep) -> AnyStep:
        step.op, step.name, step.node = self.op, self.name, self.node
        if step.result:
            step.result.step = step
        return step

    def _end(self, terminator: Terminator) -> None:
        self.node.end = self._stamp(terminator)
        self._led_to.update(edge.target for edge in terminator.edges)

    def _edge(self, node: Node, data: Sequence[Datum]) -> Edge:
        if node.parameters is None:
            node.parameters = map_registers(lambda source: self.register(source.type), list(data))
        map_registers(self._check_alike, node.parameters, list(data))
        return Edge(node, list(registers_in(tuple(data))), list(registers_in(node.parameters)))

    def _check_alike(self, parameter: Register, source: Register) -> None:
        if (parameter.shape, parameter.dtype) != (source.shape, source.dtype):
            raise self.op.error(f"it passes {source.type} where {parameter.type} is expected")

    def _new_slot(self) -> int:
        self._registers.append(None)
        return len(self._registers) - 1

    def _settle(self, register: Register, values: Array, literal: bool) -> None:
        if values.dtype != register.dtype or values.shape[THREAD_AXES:] != register.shape or values.ndim < THREAD_AXES:
            raise self.op.error(f"it gives {values.dtype}{list(values.shape[THREAD_AXES:])}, not {register.type}")
        register.known = self._registers[register.slot] = values
        register.literal = literal

    def _pure(
        self,
        kind: type[steps.Pure],
        compute: Compute,
        operands: tuple[Register, ...],
        type: Type,
        undefined: Undefineds,
        **details: Any,
    ) -> Register:
        cases = (undefined,) if isinstance(undefined, Undefined) else tuple(undefined or ())
        step = kind(operands=operands, result=self.register(type), compute=compute, undefined=cases, **details)
        known = [operand.known for operand in operands if operand.known is not None]
        if len(known) == len(operands) and not (self.observed and any(case.where(*known).any() for case in cases)):
            values = compute(*known)
            if values.nbytes <= _MAX_FOLDED_BYTES or 0 in values.strides:
                self._settle(step.result, values, all(operand.literal for operand in operands))
                return self._stamp(step).result
        return self.add(step).result
