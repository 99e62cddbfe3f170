"""Attributes as constant values."""

import numpy as np

from simgpu.errors import InputError
from simgpu.frontends.mlir.translator import Translator
from simgpu.ir.attributes import Attribute, Bits, Dense, Float
from simgpu.numerics.convert import convert
from simgpu.numerics.dtypes import Array, bits_of
from simgpu.program.ssa import Value
from simgpu.program.types import FloatType, Type, dtype_of, element_of, shape_of, width_of
from simgpu.program.values import UNIFORM


def elements_of(attribute: Attribute, type: Type) -> Array:
    """A constant's elements, flat and rounded to the type; a single one for a splat."""
    if isinstance(attribute, Dense):
        numbers = attribute.elements
    elif isinstance(attribute, Float | int):
        numbers = (attribute.value if isinstance(attribute, Float) else attribute,)
    else:
        raise InputError(f"the constant {attribute} is not modelled")
    dtype = dtype_of(type)
    if not isinstance(element_of(type), FloatType):
        wrapped = [int(number) % (1 << width_of(type)) for number in numbers]
        return np.frombuffer(b"".join(number.to_bytes(dtype.itemsize, "little") for number in wrapped), dtype).copy()
    values = convert(np.array([0.0 if isinstance(number, Bits) else number for number in numbers], np.float64), dtype)
    for position, number in enumerate(numbers):
        if isinstance(number, Bits):
            bits_of(values)[position] = int(number)
    return values


def constant_of(build: Translator, attribute: Attribute, type: Type) -> Value:
    if isinstance(attribute, int) and dtype_of(type).kind in "ub":
        return build.constant(int(attribute), type)
    elements, shape = elements_of(attribute, type), UNIFORM + shape_of(type)
    values = np.broadcast_to(elements, shape) if elements.size == 1 and shape != UNIFORM else elements.reshape(shape)
    return build.constant_array(values, type, literal=True)
