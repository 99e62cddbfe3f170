"""Translates a kernel from its entry function: binds the launch's arguments, then the body."""

import numpy as np

from simgpu.errors import InputError
from simgpu.frontends.mlir import calls, views
from simgpu.frontends.mlir.assumptions import promised
from simgpu.frontends.mlir.floats import set_denormal_modes
from simgpu.frontends.mlir.launch_bounds import check_launch_bounds
from simgpu.frontends.mlir.memref_layouts import layout_of
from simgpu.frontends.mlir.tensors import functions
from simgpu.frontends.mlir.translator import Translator
from simgpu.garbage import collection_paused
from simgpu.hardware import ids
from simgpu.hardware.counters import count_as_compiled
from simgpu.ir import core as ir
from simgpu.ir.types import ArrayType, MemRefType, StructType
from simgpu.program import indices
from simgpu.program.buffers import NULL_ID, Buffer, Space
from simgpu.program.inputs import Ask, Form, Input
from simgpu.program.program import Program
from simgpu.program.ssa import BasicBlock, Value
from simgpu.program.steps import Fact
from simgpu.program.types import I32, Type
from simgpu.program.values import Datum, Pointer


@collection_paused()
def translate_entry(build: Translator) -> Program:
    function = build.entry
    with np.errstate(all="ignore"):
        check_launch_bounds(build)
        set_denormal_modes(build)
        bind_arguments(build)
        parameters = function.body.arguments
        declared = len(function.attributes["function_type"].inputs)
        _end_surplus_threads(build)
        data = build.each(parameters[:declared])
        for position, attributes in zip(range(declared), function.attributes.get("arg_attrs") or ()):
            # A host may leave a binding null if the kernel does not use it, though IREE marks all `nonnull noundef`.
            ignored = "llvm.noundef" if isinstance(data[position], Pointer) else None
            data[position] = promised(build, data[position], {k: v for k, v in attributes.items() if k != ignored})
            if "llvm.noalias" in attributes and isinstance(given := build.arguments[position], Pointer):
                build.buffers[given.buffer.integer or NULL_ID].is_noalias = True
        data += [attribution(build, value) for value in parameters[declared:]]
        results = calls.call(build, function, data)
        if results:
            results = functions.deliver(build, results, build.arguments[declared:])
        if not all(isinstance(result, Value) for result in results):
            raise function.error("it returns something other than scalars and vectors, which is not modelled")
        program = build.finish(results)
    _check_lds(program, build.shared_bytes)
    count_as_compiled(program)
    return program


def bind_arguments(build: Translator) -> None:
    """A dispatch declares none: its scalars are push constants, which are i32."""
    forms = build.assume(Input(Ask.FORMS))
    declared = build.entry.body.arguments[: len(build.entry.attributes["function_type"].inputs)]
    for position, form in enumerate(forms):
        type = declared[position].type if position < len(declared) else I32
        build.arguments.append(_argument(build, position, form, type))
    for position, (value, form) in enumerate(zip(declared, forms)):
        type, datum = functions.argument_type(build.entry, value) or value.type, build.arguments[position]
        if isinstance(type, MemRefType):
            datum = _memref(build, position, form, type)
        elif isinstance(type, StructType | ArrayType):
            from simgpu.frontends.mlir.dialects.llvm import memory  # as other dialects are, only when it is needed

            datum = memory.read(build, datum, type)
        build[value] = datum


def _argument(build: Translator, position: int, form: Form, type: Type) -> Datum:
    if form is Form.NULL:
        return Pointer(build.constant(NULL_ID, I32), build[0])
    if form is Form.UNIFORM:
        return build.input(Input(Ask.BITS, position), type)
    if form is Form.PER_THREAD:
        return build.fact(Fact.OWN_ARGUMENT, type, position)
    pointer = build.allocate(Buffer(f"arg{position}", Space.GLOBAL, argument=position))
    return pointer._replace(offset=build.input(Input(Ask.OFFSET, position))) if form is Form.VIEW else pointer


def _memref(build: Translator, position: int, form: Form, type: MemRefType) -> views.View:
    """The array gives what the type leaves dynamic."""

    def given(ask: Ask, axis: int) -> Value:
        return build[0] if form is Form.NULL else build.input(Input(ask, position, axis))

    try:
        sizes = [given(Ask.SIZE, axis) for axis, size in enumerate(type.shape) if size is None]
        strides: list[indices.Index] = []
        if type.layout is not None and form is not Form.NULL and build.assume(Input(Ask.HAS_STRIDES, position)):
            outer = enumerate(layout_of(type).strides[:-1])
            strides = [*(given(Ask.STRIDE, axis) if stride is None else stride for axis, stride in outer), 1]
        return views.view_of(build, build.arguments[position], type, sizes, strides[: len(type.shape)])
    except InputError as error:
        raise build.entry.error(error.cause) from None


def _end_surplus_threads(build: Translator) -> None:
    """Where arguments differ by thread, the last workgroup may have threads that were given none."""
    if Form.PER_THREAD in build.assume(Input(Ask.FORMS)) and build.assume(Input(Ask.HAS_SURPLUS)):
        first = indices.multiply(build, ids.flat_workgroup_id(build), build.workgroup.threads)
        thread = indices.add(build, first, ids.flat_thread_id(build))
        needed, surplus = BasicBlock(), BasicBlock()
        build.branch(indices.compare(build, "ult", thread, build.input(Input(Ask.THREADS))), needed, surplus)
        build.enter(surplus)
        build.exit()
        build.enter(needed)


def attribution(build: Translator, value: ir.Value) -> Datum:
    """The workgroup and private buffers that a `gpu.func` or a `gpu.launch` declares."""
    if not isinstance(value.type, MemRefType) or None in value.type.shape:
        raise build.entry.error(f"{value.name} must be a memref of static shape")
    try:
        space = Space.LDS if views.space_of(value.type.space) is Space.LDS else Space.PRIVATE
        return views.allocate(build, value.name, space, value.type)
    except InputError as error:
        raise (error if error.line else build.op.error(error.cause)) from None


def _check_lds(program: Program, shared_bytes: int) -> None:
    target = program.target
    buffers = [buffer for buffer in program.buffers if buffer.space is Space.LDS and not buffer.scratch]
    total = max(sum(buffer.size for buffer in buffers), shared_bytes)
    if total > target.lds_bytes:
        line = max(buffers, key=lambda buffer: buffer.size).line if buffers else None
        raise InputError(f"the kernel needs {total} bytes of LDS, but {target} has {target.lds_bytes}", line)
