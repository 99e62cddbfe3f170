"""Calls. A function is inlined unless it is recursive, and a call through a pointer chooses among direct ones."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from simgpu.frontends.mlir.call_graph import has_body, is_unread
from simgpu.frontends.mlir.symbols import name_of
from simgpu.frontends.mlir.translator import Translator
from simgpu.hardware.pointers import address_of
from simgpu.ir import core as ir
from simgpu.ir.core import Op
from simgpu.ir.types import FunctionType, MemRefType, TensorType
from simgpu.program import indices
from simgpu.program.buffers import Buffer, Space
from simgpu.program.control import exit_early
from simgpu.program.recursion import Recursion
from simgpu.program.ssa import BasicBlock, Value
from simgpu.program.types import I1, Type
from simgpu.program.values import Datum, Pointer


@dataclass
class _Cycle:
    """Functions that all lead to each other."""

    recursion: Recursion
    called: list[Op]


@dataclass
class _Calls:
    cycle: _Cycle | None = None  # that the function being translated is in
    copied: dict[Value, Buffer] = field(default_factory=dict)  # by the id of a frame's own copy


def call(build: Translator, callee: Op, arguments: Sequence[Datum]) -> list[Datum]:
    """Of a function that has a body. One that never returns may give nothing."""
    state, reached = build.state(_Calls), build.call_graph.reached(callee)
    outer, callers = state.cycle, build.callers
    if outer and outer.called[0] in reached:
        if callee not in outer.called:
            outer.called.append(callee)
        return outer.recursion.call(callee, arguments, _blank_results(build, callee))
    if build.op is not build.entry:  # or else it is the launch that calls
        build.callers = build.location.line, *callers
    if callee in reached:
        cycle = state.cycle = _Cycle(Recursion(build), [callee])
        results = cycle.recursion.call(callee, arguments, _blank_results(build, callee))
        for function in cycle.called:  # which grows
            cycle.recursion.define(function, partial(_body, build, function))
        cycle.recursion.finish()
    else:
        state.cycle = None
        results = build.inline(callee.regions[0], arguments)
    state.cycle, build.callers = outer, callers
    return results


def function_pointer(build: Translator, function: Op) -> Pointer:
    """To an empty buffer, so that it has an address of its own, and cannot be read or written."""
    if function not in build.globals:
        build.globals[function] = build.allocate(Buffer(f"@{name_of(function)}", Space.GLOBAL, read_only=True))
    return build.globals[function]


def call_through(op: Op, build: Translator, pointer: Pointer, directly: Callable[[Op], list[Datum]]) -> list[Datum]:
    """Each lane calls the function that its own pointer leads to."""
    address, after = address_of(build, pointer), BasicBlock()
    for function in build.call_graph.targets(op):
        is_callee = indices.compare(build, "eq", address, address_of(build, function_pointer(build, function)))
        if is_callee.integer == 0:
            continue
        if not has_body(function) or is_unread(function):
            why = "cannot be read" if has_body(function) else "is only declared in this file"
            build.refuse(f"it calls @{name_of(function)}, which {why}", is_callee)
            continue
        chosen, others = BasicBlock(), BasicBlock()
        build.branch(is_callee, chosen, others)
        build.enter(chosen)
        build.jump(after, directly(function) or _blanks(build, op.results))
        build.enter(others)
    message = "it calls through a pointer that leads to no function of that type"
    if build.observed:
        build.require(build.constant(0, I1), kind="out-of-bounds", message=message)
    else:
        build.refuse(message)
    exit_early(build)
    return _blanks(build, op.results) if after.parameters is None else list(build.enter(after))


def in_own_frame(build: Translator, pointer: Pointer, buffer: Buffer) -> Pointer:
    """For a new private buffer, of which each frame of a recursion needs a copy."""
    state = build.state(_Calls)
    if state.cycle is None:
        return pointer
    id = state.cycle.recursion.own_copy((build.location, buffer.name, buffer.size), buffer)
    state.copied[id] = buffer
    return pointer._replace(buffer=id)


def original_of(build: Translator, pointer: Pointer) -> Buffer | None:
    """If it leads to a frame's own copy of a buffer."""
    return build.state(_Calls).copied.get(pointer.buffer)


def _body(build: Translator, function: Op, arguments: list[Datum]) -> list[Datum]:
    return build.inline(function.regions[0], arguments) or _blank_results(build, function)


def _blank_results(build: Translator, function: Op) -> list[Datum]:
    type = function.attributes["function_type"]
    if any(isinstance(each, TensorType) for each in (*type.inputs, *type.results)):
        raise build.op.error("recursion on tensors is not modelled")
    return [_blank(build, each) for each in type.results]


def _blanks(build: Translator, values: Sequence[ir.Value]) -> list[Datum]:
    return [_blank(build, value.type) for value in values]


def _blank(build: Translator, type: Type) -> Datum:
    if isinstance(type, MemRefType | FunctionType):
        raise build.op.error(f"a recursive function that returns {type} is not modelled")
    return build.emit("llvm.mlir.zero", type=type)
