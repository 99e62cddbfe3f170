"""What a kernel's metadata says about its arguments: a size for each, and which are pointers.

Only OpenCL's metadata and C++'s mangled names give their types.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from simgpu.errors import InputError
from simgpu.frontends.amdgcn.module import Argument, Kernel
from simgpu.frontends.names import parameter_types
from simgpu.frontends.protocol import Parameter
from simgpu.program.dataflow import flow, moved
from simgpu.program.inputs import Ask, Input, Inputs
from simgpu.program.packing import byte_size
from simgpu.program.program import Program
from simgpu.program.steps import Elementwise, Given, Repack
from simgpu.program.types import F16, F32, F64, I8, FloatType, IntegerType, Type, VectorType, dtype_of, shape_of

MAX_KERNARG_BYTES = 1 << 20
_SCALAR_SIZES = (1, 2, 4, 8)
_FLOATS = {4: np.float32, 8: np.float64}
_FLOAT_TYPES = {"float": F32, "double": F64, "half": F16, "_Float16": F16, "__half": F16}
_INTEGER = re.compile(r"(?:(?:un)?signed |u)?(?:bool|char|short|int|long|long long)")
_POINTER_BYTES = 8


@dataclass(frozen=True, kw_only=True)
class ByValue(Parameter):
    """A number, a vector or a struct. What is given says which."""

    def __str__(self) -> str:
        return f"{self.name} ({self.size} bytes by value)"

    def interpreted(self, value: Any) -> Any:
        assert self.type and self.size
        is_plain = isinstance(value, int | float) and not isinstance(value, np.generic)
        if is_plain and isinstance(value, float):
            if self.size not in _FLOATS:
                raise self.error("has no type in the file: give a NumPy number, such as np.float16(1.5)")
            with np.errstate(over="ignore"):
                value = _FLOATS[self.size](value)
        elif (is_plain or isinstance(value, np.integer)) and self.size in _SCALAR_SIZES:
            return value
        elif is_plain and not value:  # as padding is
            value = bytes(self.size)
        octets = np.frombuffer(value, np.uint8) if isinstance(value, bytes) else value
        if not isinstance(octets, np.ndarray | np.generic) or octets.dtype.hasobject or octets.nbytes != self.size:
            raise self.error(f"takes a number or an array of just that size, not {value!r:.40}")
        octets = np.asarray(octets, octets.dtype.newbyteorder("="))
        return np.frombuffer(octets.tobytes(), dtype_of(self.type)).reshape(shape_of(self.type))


def parameters_of(kernel: Kernel, line: int) -> list[Parameter]:
    if kernel.arguments is None and "kernarg_segment_ptr" in kernel.descriptor.user_sgprs:
        raise InputError(
            f"the file has no metadata for {kernel.name[:200]}, to say how its arguments are laid out: add an "
            "`.amdgpu_metadata` block with its .symbol, and .args that each have an .offset, a .size and a .value_kind",
            line,
        )
    for argument in kernel.arguments or ():
        sizes = _SCALAR_SIZES if argument.is_hidden and argument.kind != "hidden_none" else range(1, MAX_KERNARG_BYTES)
        if argument.size not in sizes or argument.offset > MAX_KERNARG_BYTES:
            raise InputError(f"the metadata has an argument of {argument.size} bytes at {argument.offset}", line)
    return [_parameter(f"arg{position}", each, line) for position, each in enumerate(explicit_arguments(kernel))]


def explicit_arguments(kernel: Kernel) -> list[Argument]:
    explicit, types = [each for each in kernel.arguments or () if not each.is_hidden], parameter_types(kernel.name)
    if len(types) != len(explicit):
        return explicit
    return [each._replace(type_name=each.type_name or type) for each, type in zip(explicit, types)]


def refuse_integers_for_floats(program: Program, parameters: Sequence[Parameter], inputs: Inputs) -> None:
    """IR would make 2.0 of a 2. Here its bits would be those of a subnormal."""
    given = [step for step in program.prologue if isinstance(step, Given) and step.input.ask is Ask.BITS]
    seeds = {
        step.result: [step.input.argument] for step in given if isinstance(parameters[step.input.argument], ByValue)
    }
    held = flow(program, seeds, lambda step: step.operands if isinstance(step, Repack) else moved(step))
    as_floats, otherwise = set[int](), set[int]()
    for step in (*program.prologue, *program.steps) if held else ():
        for operand in step.operands if isinstance(step, Elementwise) else ():
            (as_floats if isinstance(operand.element, FloatType) else otherwise).update(held.get(operand, ()))
    for position in sorted(as_floats - otherwise):
        program.assumptions[question := Input(Ask.IS_INTEGER, position)] = False
        if inputs[question]:
            raise parameters[position].error("is used only as a float, but is given an integer: write it as a float")


def type_of(argument: Argument) -> Type:
    """That holds its bits."""
    if stated := _stated_type(argument):
        return stated
    return IntegerType(8 * argument.size) if argument.size in _SCALAR_SIZES else VectorType((argument.size,), I8)


def _stated_type(argument: Argument) -> Type | None:
    name = argument.type_name or ""
    if name in _FLOAT_TYPES and byte_size(_FLOAT_TYPES[name]) == argument.size:
        return _FLOAT_TYPES[name]
    return IntegerType(8 * argument.size) if _INTEGER.fullmatch(name) and argument.size in _SCALAR_SIZES else None


def _parameter(name: str, argument: Argument, line: int) -> Parameter:
    if argument.kind == "by_value" and (type := _stated_type(argument)):
        return Parameter(name, False, type, line=line)
    if argument.kind == "by_value":
        return ByValue(name, False, type_of(argument), size=argument.size, line=line)
    if argument.kind == "global_buffer" and argument.size == _POINTER_BYTES:
        return Parameter(name, True, line=line)  # nothing enforces `read_only`, and shipped kernels have it wrong
    raise InputError(f"{name} is a {argument.kind:.40} of {argument.size} bytes, which is not modelled", line)
