"""The types that LLVM has."""

import math

from simgpu.ir.types import PointerType
from simgpu.lowering.intrinsics.narrow_floats import is_narrow
from simgpu.program.types import I64, INDEX, IntegerType, Type, VectorType, width_of

GLOBAL, LDS = PointerType(1), PointerType(3)


def stored_bits(type: Type) -> int:
    """An i1 takes a byte. Other elements of less than a byte are packed."""
    width = width_of(type)
    return width if 1 < width < 8 else max(8, 1 << (width - 1).bit_length())


def llvm_type(type: Type) -> Type:
    """Vectors get one axis, and floats of a byte or less are held as integers.

    A vector of one element becomes a scalar, since LLVM's backend aborts on some operations of those.
    """
    if isinstance(type, VectorType):
        length, element = math.prod(type.shape), llvm_type(type.element)
        return VectorType((length,), element) if length > 1 else element
    return I64 if type == INDEX else IntegerType(width_of(type)) if is_narrow(type) else type
