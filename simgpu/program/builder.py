"""Builds a program, step by step. Front ends and `hardware` write their meanings on this."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias, TypeVar

import numpy as np

from simgpu.errors import InputError
from simgpu.fidelity import Inexact, Level
from simgpu.machine.matrix import MatrixInstruction
from simgpu.machine.targets import Target
from simgpu.numerics.dtypes import Array
from simgpu.program import arithmetic, moves, poison, reductions, steps
from simgpu.program.addresses import own_address
from simgpu.program.allocations import refuse_carried
from simgpu.program.buffers import Buffer, Space, placeholders
from simgpu.program.doubts import note_doubted_lanes, note_open_orders
from simgpu.program.floats import IEEE, FloatMode
from simgpu.program.folding import Folder
from simgpu.program.fusion import fuse_loads
from simgpu.program.geometry import Workgroup
from simgpu.program.graphs import reverse_postorder
from simgpu.program.host import HostBuffer
from simgpu.program.inputs import Input, Inputs
from simgpu.program.liveness import find_liveness, needed_in_prologue
from simgpu.program.location import Location
from simgpu.program.loops import rank_blocks
from simgpu.program.opcodes import Compute, Opcode
from simgpu.program.packing import bit_size, byte_size, from_bytes, repacker
from simgpu.program.poison import Flag, Undefined
from simgpu.program.program import Program
from simgpu.program.ssa import BasicBlock, Edge, Step, Terminator, Value
from simgpu.program.timing import Hazard, PendingLoad
from simgpu.program.types import I1, I32, INDEX, Type, dtype_of, shape_of, width_of
from simgpu.program.values import UNIFORM, Datum, Pointer, map_values, values_in

AnyStep = TypeVar("AnyStep", bound=Step)
Kept = TypeVar("Kept")
How: TypeAlias = Opcode | Compute  # a function of arrays stands for `Opcode.CALL` of it
Undefineds: TypeAlias = Undefined | Sequence[Undefined] | None

_NO_FLAGS = Flag.NONE  # to look up a member, or to ask whether it is true, is slow


class Builder:
    def __init__(
        self, target: Target, inputs: Inputs, location: Location, *, observed: bool = False, specialised: bool = False
    ) -> None:
        """An `observed` program carries what only observers need: poison, requirements and fences.

        A `specialised` one binds nothing late: every input that it asks for is a constant.
        """
        self.target = target
        self.workgroup = Workgroup(inputs.geometry.block, inputs.geometry.wave)
        self.wave = self.workgroup.wave
        self.observed = observed
        self.specialised = specialised
        self.location = location  # of the steps that are being built
        self.predicate: Value | None = None  # likewise
        self.callers: tuple[int, ...] = ()  # likewise
        self.block = self.entry_block = BasicBlock(parameters=[])
        self.buffers = placeholders()
        self.hazards: list[Hazard] = []  # these two become the program's
        self.pending: dict[Location, tuple[PendingLoad, ...]] = {}
        self.last_passes: list[Callable[[list[BasicBlock]], None]] = []  # over all the blocks, in reverse postorder
        self._folder = Folder(inputs)
        self._allocations: dict[int, tuple[Location, BasicBlock]] = {}  # by buffer id: those that are new each time
        self._doubted: dict[Value, Array] = {}
        self._reached: set[BasicBlock] = set()
        self._integers: dict[tuple[int, Type], Value] = {}
        self._given: dict[tuple[Input, Type], Value] = {}
        self._states: dict[type, Any] = {}

    def state(self, kind: type[Kept]) -> Kept:
        """This program's one instance of a class, in which meanings keep what they share, such as MODE."""
        if kind not in self._states:
            self._states[kind] = kind()
        return self._states[kind]

    # Values

    def value(self, type: Type) -> Value:
        """One that a step or an edge has yet to give."""
        return Value(self._folder.new_slot(), type)

    def constant(self, value: Any, type: Type = INDEX) -> Value:
        """A number (integers wrap), or an array that broadcasts to the vector's shape."""
        if isinstance(value, int) and (known := self._integers.get((value, type))):
            return known
        dtype, shape = dtype_of(type), shape_of(type)
        if not isinstance(value, int) or dtype.kind not in "ub":
            values = np.asarray(value).astype(dtype)
            return self.constant_array(np.broadcast_to(values, UNIFORM + shape), type, literal=True)
        values = np.full(UNIFORM + (1,) * len(shape), int(value) % (1 << width_of(type)), dtype)
        spread = np.broadcast_to(values, UNIFORM + shape) if shape else values
        self._integers[value, type] = self.constant_array(spread, type, literal=True)
        return self._integers[value, type]

    def constant_array(self, values: Array, type: Type, *, literal: bool = False) -> Value:
        """From `[1, wave, lane, *vector]`, in the type's dtype."""
        return self._folder.constant(values, type, literal)

    def zeros(self, type: Type) -> Value:
        """All bits clear."""
        return self.constant(np.zeros((), dtype_of(type)), type)

    def poison(self, type: Type, reason: str) -> Value:
        return self._indeterminate(type, reason, is_poison=True)

    def undef(self, type: Type, reason: str, kind: str = "poison") -> Value:
        return self._indeterminate(type, reason, is_poison=False, kind=kind)

    def fact(self, fact: steps.Fact, type: Type, index: int = 0) -> Value:
        return self.add(steps.State(result=self.value(type), fact=fact, index=index)).result

    def active(self) -> Value:
        """The execution mask, as an i1 whose lane axis is whole."""
        return self.fact(steps.Fact.ACTIVE, I1)

    def lane_ids(self, type: Type = INDEX) -> Value:
        return self.constant_array(np.arange(self.wave).astype(dtype_of(type)).reshape(1, 1, -1), type)

    # The launch's inputs

    def input(self, input: Input, type: Type = INDEX) -> Value:
        """Bound anew by each launch."""
        if (input, type) not in self._given:
            step = self._stamp(steps.Given(result=self.value(type), input=input))
            self._folder.give(step)
            self._given[input, type] = self.fix(step.result) if self.specialised else step.result
        return self._given[input, type]

    @property
    def binds_late(self) -> bool:
        return bool(self._given) and not self.specialised

    def assume(self, input: Input) -> Any:
        """This launch's answer. The program will serve only launches that give the same."""
        return self._folder.assume(input)

    def fix(self, value: Value) -> Value:
        """For a meaning that needs a constant: if the value is bound late, it becomes this launch's."""
        self._folder.fix(value)
        return value

    def settle(self, numbers: Mapping[steps.Lookup, int]) -> None:
        """Takes out steps whose results have proved to be constants."""
        for step, number in numbers.items():
            self._folder.settle(step.result, self.constant(number, step.result.type).constant, literal=False)
        for block in {step.block for step in numbers}:
            block.steps = [step for step in block.steps if step not in numbers]

    # Computation: see `steps` for what each kind promises.

    def elementwise(
        self,
        how: How,
        *operands: Value,
        type: Type | None = None,
        immediate: Any = None,
        flags: Flag = Flag.NONE,
        mode: FloatMode = IEEE,
        undefined: Undefineds = None,
    ) -> Value:
        """The result's type is the first operand's, unless it is given."""
        (opcode, immediate), type = _opcode(how, immediate), type or operands[0].type
        shape = shape_of(type)
        for operand in operands:
            if operand.shape != shape:
                raise InputError("its operands and result must have the same shape")
        compute = arithmetic.function_of(opcode, operands, type, immediate, mode)
        if flags is not _NO_FLAGS and self.observed:
            undefined = (*poison.cases(opcode, flags, operands, type, compute), *_cases(undefined))
        return self._pure(
            steps.Elementwise, opcode, immediate, compute, operands, type, undefined, flags=flags, mode=mode
        )

    def move(
        self,
        how: How,
        *moved: Value,
        type: Type,
        controls: Sequence[Value] = (),
        immediate: Any = None,
        undefined: Undefineds = None,
        across_lanes: bool = False,
    ) -> Value:
        """Its operands are `moved`, and then `controls`."""
        for operand in moved:
            if operand.type is not type and operand.dtype != dtype_of(type):
                raise InputError("its operands and result must have the same element type")
        (opcode, immediate), operands = _opcode(how, immediate), (*moved, *controls)
        compute = moves.function_of(opcode, operands, type, immediate)
        details = {"moved": len(moved), "across_lanes": across_lanes}
        return self._pure(steps.Move, opcode, immediate, compute, operands, type, undefined, **details)

    def repack(self, value: Value, type: Type) -> Value:
        if value.type == type:
            return value
        if bit_size(value.type) != bit_size(type):
            raise InputError(f"{value.type} and {type} differ in size")
        return self._pure(steps.Repack, Opcode.BITCAST, None, repacker(value.type, type), (value,), type, None)

    def reduce(
        self,
        how: How,
        *operands: Value,
        type: Type,
        immediate: Any = None,
        undefined: Undefineds = None,
        across_lanes: bool = False,
    ) -> Value:
        opcode, immediate = _opcode(how, immediate)
        compute = reductions.function_of(opcode, operands, type, immediate)
        return self._pure(
            steps.Reduce, opcode, immediate, compute, operands, type, undefined, across_lanes=across_lanes
        )

    def matrix(
        self, compute: Compute, *operands: Value, instruction: MatrixInstruction, layouts: Sequence[Array]
    ) -> Value:
        details: dict[str, Any] = {"compute": compute, "instruction": instruction, "layouts": tuple(layouts)}
        step = steps.Matrix(operands=operands, result=self.value(operands[2].type), opcode=Opcode.MATRIX, **details)
        return self.add(step).result

    def promise(self, value: Value, undefined: Undefined, *controls: Value) -> Value:
        """`value`, but undefined where `undefined.where(value, *controls)` is true."""
        if not self.observed:
            return value
        return self.move(Opcode.COPY, value, type=value.type, controls=controls, undefined=undefined)

    def function(self, make: Callable[..., Value], *types: Type) -> Compute:
        """Turns what `make` builds from values of those types into one function of arrays."""
        outer, inner = (self.block, self.observed, self.predicate), BasicBlock()
        self.block, self.observed, self.predicate = inner, False, None
        inputs = tuple(map(self.value, types))
        output = make(*inputs)
        body = [step for step in inner.steps if isinstance(step, steps.Pure)]
        if self.block is not inner or not all(isinstance(step, steps.Pure | steps.Annotation) for step in inner.steps):
            raise InputError("only arithmetic is modelled in its body")
        self.block, self.observed, self.predicate = outer
        self.block.inexact |= inner.inexact
        if len(body) == 1 and (body[0].operands, body[0].result) == (inputs, output):
            return body[0].compute
        used = {output, *(operand for step in body for operand in step.operands)} - {step.result for step in body}
        if any(self.fix(value).constant is None for value in used.difference(inputs)):
            raise InputError("its body uses a value from outside that is not constant, which is not modelled")

        def compute(*arrays: Array) -> Array:
            values: dict[Value, Any] = {value: value.constant for value in used} | dict(zip(inputs, arrays))
            for step in body:
                values[step.result] = step.compute(*(values[operand] for operand in step.operands))
            return values[output]

        return compute

    # What holds of a place

    @contextmanager
    def predicated(self, condition: Value | None) -> Iterator[None]:
        """The steps that are built within run only in the lanes where the i1 holds."""
        outer = self.predicate
        if condition is not None:
            if condition.type != I1:
                raise InputError(f"a predicate must be an i1, not {condition.type}")
            self.predicate = None  # so that the combined one is right in every lane
            self.predicate = condition if outer is None else self.elementwise(Opcode.BOTH, outer, condition)
        try:
            yield
        finally:
            self.predicate = outer

    def require(self, condition: Value, *, kind: str, message: str, **details: Any) -> None:
        """It is a finding if an i1, or any of a vector of them, is false."""
        if condition.element != I1:
            raise InputError(f"its condition must be an i1, not {condition.type}")
        if self.observed and (condition.constant is None or not condition.constant.all()):
            self.add(steps.Require(operands=(condition,), kind=kind, message=message, **details))

    def note(self, *, kind: str, message: str) -> None:
        """The user is told, should a lane get here. It fails nothing."""
        if self.observed:
            self.add(steps.Require(operands=(self.constant(0, I1),), kind=kind, message=message, is_note=True))

    def refuse(self, cause: str, where: Value | None = None) -> None:
        """Ends the launch with an `InputError` if a lane gets here, and the i1 is true in it."""
        if where is None or where.constant is None or where.constant.any():
            with self.predicated(where):
                self.add(steps.Refuse(cause=cause))

    def inexact(self, level: Level, location: Location | None = None) -> None:
        """Records the fidelity of the current operation, or of the given one, should this place be reached."""
        if level is not Level.EXACT:
            location = location or self.location
            self.block.inexact.add(Inexact(location.line, location.name, level))

    def doubt(self, value: Value, lanes: Array) -> None:
        """The current operation is `ASSUMED` if its result is used in those lanes."""
        self._doubted[value] = lanes

    # Memory: see `steps.MemoryStep` for the options.

    def allocate(self, buffer: Buffer) -> Pointer:
        buffer.id, buffer.line = len(self.buffers), self.location.line
        if buffer.argument is None and buffer.address is None:
            buffer.address = own_address(buffer, self.buffers)
        self.buffers.append(buffer)
        if buffer.space is Space.PRIVATE or buffer.scratch:
            self._allocations[buffer.id] = self.location, self.block
        return Pointer(self.constant(buffer.id, I32), self.constant(0))

    def load(self, pointer: Pointer, type: Type, **options: Any) -> Value:
        if known := self._fixed_by_host(pointer, type):
            return known
        return self.add(steps.Load(pointer=pointer, type=type, result=self.value(type), **options)).result

    def store(self, pointer: Pointer, value: Value, **options: Any) -> None:
        self.add(steps.Store(pointer=pointer, type=value.type, values=(value,), **options))

    def atomic(self, pointer: Pointer, how: How, *values: Value, mode: FloatMode = IEEE, **options: Any) -> Value:
        """`how` takes what memory holds, and then `values`. Gives what it held."""
        if pointer.offset.shape:
            raise InputError("an atomic on a vector of addresses is not modelled")
        (opcode, immediate), old = _opcode(how, None), self.value(values[0].type)
        combine = arithmetic.function_of(opcode, (old, *values), old.type, immediate, mode)
        options |= {"opcode": opcode, "mode": mode, "combine": combine}
        return self.add(steps.Atomic(pointer=pointer, type=old.type, values=values, result=old, **options)).result

    # Synchronisation

    def notice(self, event: object) -> None:
        if self.observed:
            self.add(steps.Notice(event=event))

    def arrive(self) -> None:
        self.add(steps.Arrive())

    def wait(self) -> None:
        after = BasicBlock()
        self._end(steps.Wait(edges=(self._edge(after, ()),)))
        self.enter(after)

    # Control flow. A block is entered once an edge leads to it, and is ended by a jump, a branch or an exit.

    def enter(self, block: BasicBlock) -> list[Datum]:
        """Goes on building in `block`, and gives its parameters."""
        assert block.parameters is not None
        self.block = block
        return block.parameters

    def is_reached(self, block: BasicBlock) -> bool:
        """Whether an edge that can be taken leads there so far."""
        return block in self._reached

    def jump(self, block: BasicBlock, data: Sequence[Datum] = ()) -> None:
        self._end(steps.Jump(edges=(self._edge(block, data),)))

    def branch(
        self,
        condition: Value,
        then: BasicBlock,
        otherwise: BasicBlock,
        data: Sequence[Datum] = (),
        other: Sequence[Datum] = (),
    ) -> None:
        edges, constant = (self._edge(then, data), self._edge(otherwise, other)), condition.constant
        if condition.type != I1:
            raise InputError(f"its condition must be an i1, not {condition.type}")
        if constant is not None and constant.min() == constant.max():
            self._end(steps.Jump(edges=edges[:1] if constant.all() else edges[1:]))
        else:
            self._end(steps.Branch(operands=(condition,), edges=edges))

    def exit(self, results: Sequence[Value] = ()) -> None:
        self._end(steps.Exit(operands=tuple(results)))

    def finish(self, results: Sequence[Value] = ()) -> Program:
        self.exit(results)
        for last_pass in self.last_passes:
            last_pass(reverse_postorder([self.entry_block], lambda block: block.successors))
        folder = self._folder
        blocks, endless = rank_blocks(self.entry_block, folder.new_slot)
        for block in () if self.observed else blocks:
            fuse_loads(block, self.buffers, folder.constant)
        lifetimes = find_liveness(blocks)
        prologue = folder.prologue and needed_in_prologue(folder.prologue, self._used(blocks))
        program = Program(
            target=self.target,
            workgroup=self.workgroup,
            assumptions=folder.assumptions,
            constants=folder.constants,
            prologue=prologue,
            blocks=blocks,
            lifetimes=lifetimes,
            buffers=self.buffers,
            results=list(results),
            endless=endless,
            hazards=self.hazards,
            pending=self.pending,
        )
        refuse_carried(program, self._allocations)
        note_open_orders(program)
        note_doubted_lanes(program, self._doubted)
        return program

    def add(self, step: AnyStep) -> AnyStep:
        step.predicate = self.predicate
        self.block.steps.append(self._stamp(step))
        return step

    def _fixed_by_host(self, pointer: Pointer, type: Type) -> Value | None:
        """The pointers that a host's buffer holds are constants, so that all its accesses are known to be its own."""
        id = pointer.buffer.integer
        if id is None or not isinstance(buffer := self.buffers[id], HostBuffer) or pointer.descriptor:
            return None
        offset = pointer.offset.integer
        octets = None if offset is None else buffer.fixed_bytes(offset, byte_size(type))
        if not octets:
            return None
        return self.constant_array(from_bytes(type)(np.frombuffer(octets, np.uint8).reshape(*UNIFORM, -1)), type)

    def _stamp(self, step: AnyStep) -> AnyStep:
        step.location, step.block, step.callers = self.location, self.block, self.callers
        if step.result:
            step.result.step = step
        return step

    def _end(self, terminator: Terminator) -> None:
        assert self.predicate is None, "control flow cannot be predicated: branch on the predicate"
        self.block.end = self._stamp(terminator)
        self._reached.update(edge.target for edge in terminator.edges)

    def _edge(self, block: BasicBlock, data: Sequence[Datum]) -> Edge:
        if block.parameters is None:
            block.parameters = map_values(lambda source: self.value(source.type), list(data))
        map_values(_check_alike, block.parameters, list(data))
        return Edge(block, list(values_in(tuple(data))), list(values_in(block.parameters)))

    def _used(self, blocks: list[BasicBlock]) -> Iterator[Value]:
        for buffer in self.buffers:
            yield from values_in(list(buffer.fields.values()))
        for block in blocks:
            yield from (value for step in (*block.steps, block.end) for value in step.uses)
            yield from (value for edge in block.end.edges for value in edge.sources)

    def _indeterminate(self, type: Type, reason: str, *, is_poison: bool, kind: str = "poison") -> Value:
        zero = np.zeros((), dtype_of(type))  # which refuses a type that no value has
        if not self.observed:
            return self.constant_array(np.broadcast_to(zero, UNIFORM + shape_of(type)), type)
        step = steps.Indeterminate(result=self.value(type), reason=reason, is_poison=is_poison, kind=kind)
        return self.add(step).result

    def _pure(
        self,
        kind: type[steps.Pure],
        opcode: Opcode,
        immediate: Any,
        compute: Compute,
        operands: tuple[Value, ...],
        type: Type,
        undefined: Undefineds,
        **details: Any,
    ) -> Value:
        details["undefined"] = _cases(undefined) if undefined and self.observed else ()
        result = self.value(type)
        step = kind(operands=operands, result=result, opcode=opcode, immediate=immediate, compute=compute, **details)
        return (self._stamp(step) if self._folder.fold(step) else self.add(step)).result


def _opcode(how: How, immediate: Any) -> tuple[Opcode, Any]:
    return (how, immediate) if isinstance(how, Opcode) else (Opcode.CALL, how)


def _cases(undefined: Undefineds) -> tuple[Undefined, ...]:
    return (undefined,) if isinstance(undefined, Undefined) else tuple(undefined or ())


def _check_alike(parameter: Value, source: Value) -> None:
    if (parameter.shape, parameter.dtype) != (source.shape, source.dtype):
        raise InputError(f"it passes {source.type} where {parameter.type} is expected")
