"""Decoding a kernel from its entry function: binds the launch's arguments, then the body."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from simgpu.engine.batch import Group
from simgpu.engine.buffers import NULL_ID, Buffer, Space
from simgpu.engine.decoder import Code
from simgpu.engine.program import Node, Program
from simgpu.engine.values import UNIFORM, Datum, Pointer, Register, dtype_of
from simgpu.errors import InputError
from simgpu.garbage import collection_paused
from simgpu.ir.core import Value
from simgpu.ir.types import I32, MemRefType, Type, shape_of
from simgpu.numerics.dtypes import Array
from simgpu.ops import ids, indices, views
from simgpu.ops.tensors import functions


class Memory(NamedTuple):
    """A buffer argument, as far as decoding needs to know it."""

    size: int  # in bytes
    shape: tuple[int, ...]  # for naming its elements
    element_bits: int
    read_only: bool
    sizes: tuple[int, ...] = ()  # of a memref, where the array gives it dynamic ones
    strides: tuple[int, ...] = ()  # likewise


class Scalar(NamedTuple):
    """A scalar or vector argument. Without `bits` each of `threads` has its own, which is read at run time."""

    type: Type
    bits: bytes | None
    threads: int = 0


Argument = Memory | Scalar | None  # None is a null pointer


@collection_paused()
def decode_entry(code: Code, arguments: Sequence[Argument]) -> Program:
    function = code.entry
    with np.errstate(all="ignore"):
        bind_arguments(code, arguments)
        parameters = function.body.arguments
        declared = len(function.attributes["function_type"].inputs)
        _end_surplus_threads(code, max((each.threads for each in arguments if isinstance(each, Scalar)), default=0))
        data = code.each(parameters[:declared])
        data += [attribution(code, value) for value in parameters[declared:]]
        results = code.inline(function.regions[0], data)
        if results:
            results = functions.deliver(code, results, code.arguments[declared:])
        if not all(isinstance(result, Register) for result in results):
            raise function.error("it returns something other than scalars and vectors, which is not modelled")
        program = code.finish(results)
    _check_lds(program, code.shared_bytes)
    return program


def bind_arguments(code: Code, arguments: Sequence[Argument]) -> None:
    code.arguments = [_argument(code, position, argument) for position, argument in enumerate(arguments)]
    declared = code.entry.body.arguments[: len(code.entry.attributes["function_type"].inputs)]
    for value, datum, argument in zip(declared, code.arguments, arguments):
        code[value] = _parameter(code, value, datum, argument)


def _end_surplus_threads(code: Code, given: int) -> None:
    """Where arguments differ by thread, the last workgroup may have threads that were given none."""
    geometry = code.geometry
    if 0 < given < geometry.workgroups * geometry.threads:
        thread = indices.linear(code, (ids.flat_workgroup_id(code), geometry.threads), (ids.flat_thread_id(code),))
        needed, surplus = Node(), Node()
        code.branch(indices.within(code, thread, given), needed, surplus)
        code.enter(surplus)
        code.exit()
        code.enter(needed)


def _argument(code: Code, position: int, argument: Argument) -> Datum:
    if argument is None:
        return Pointer(code.constant(NULL_ID, I32), code[0])
    if isinstance(argument, Memory):
        return code.allocate(Buffer(f"arg{position}", Space.GLOBAL, *argument[:4], argument=position))
    shape = shape_of(argument.type)
    if argument.bits is not None:
        values = np.frombuffer(argument.bits, dtype_of(argument.type)).reshape(UNIFORM + shape)
        return code.known(values.copy(), argument.type)
    geometry = code.geometry

    def own_values(group: Group) -> Array:
        values = group.batch.launch.arguments[position]
        assert values is not None
        threads = group.batch.workgroups[:, None, None] * geometry.threads + geometry.thread_ids.view(np.int64)
        return np.take(values, threads, axis=0, mode="clip")

    return code.state(own_values, argument.type)


def _parameter(code: Code, value: Value, datum: Datum, argument: Argument) -> Datum:
    type = functions.argument_type(code.entry, value) or value.type
    if not isinstance(type, MemRefType):
        return datum
    memory = argument if isinstance(argument, Memory) else Memory(0, (), 8, False, (0,) * len(type.shape))
    if None in type.shape and len(memory.sizes) != len(type.shape):
        cause = f"takes its dynamic sizes from the array, whose shape {list(memory.shape)} does not fit"
        raise InputError(f"arg{code.entry.body.arguments.index(value)} ({type}) {cause}", code.entry.line)
    dynamic = [actual for size, actual in zip(type.shape, memory.sizes) if size is None]
    try:
        return views.view_of(code, datum, type, dynamic, memory.strides)
    except InputError as error:
        raise code.entry.error(error.cause) from None


def attribution(code: Code, value: Value) -> Datum:
    """The workgroup and private buffers that a `gpu.func` or a `gpu.launch` declares."""
    if not isinstance(value.type, MemRefType) or None in value.type.shape:
        raise code.entry.error(f"{value.name} must be a memref of static shape")
    try:
        space = Space.LDS if views.space_of(value.type.space) is Space.LDS else Space.PRIVATE
        return views.allocate(code, value.name, space, value.type)
    except InputError as error:
        raise (error if error.line else code.op.error(error.cause)) from None


def _check_lds(program: Program, shared_bytes: int) -> None:
    target = program.target
    buffers = [buffer for buffer in program.buffers if buffer.space is Space.LDS and not buffer.scratch]
    total = max(sum(buffer.size for buffer in buffers), shared_bytes)
    if total > target.lds_bytes:
        line = max(buffers, key=lambda buffer: buffer.size).line if buffers else None
        raise InputError(f"the kernel needs {total} bytes of LDS, but {target} has {target.lds_bytes}", line)
