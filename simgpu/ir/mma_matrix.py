"""The type `!gpu.mma_matrix<16x16xf16, "AOp">`: a matrix that the lanes of a wave hold between them."""

import re
from typing import NamedTuple

from simgpu.ir.types import OpaqueType
from simgpu.program.types import F16, F32, F64, I32, IntegerType, Type

_ELEMENTS = {str(each): each for each in (IntegerType(8, "s"), IntegerType(8, "u"), I32, F16, F32, F64)}
_SPELLING = re.compile(r'!gpu\.mma_matrix<([1-9]\d{0,8})x([1-9]\d{0,8})x(\w+),"([ABC])Op">')


class MmaMatrix(NamedTuple):
    rows: int
    columns: int
    element: Type
    operand: str  # A, B or C


def mma_matrix(type: Type) -> MmaMatrix | None:
    """None for any other type, or for one that MLIR rejects."""
    parts = _SPELLING.fullmatch("".join(type.text.split())) if isinstance(type, OpaqueType) else None
    if not parts or parts[3] not in _ELEMENTS:
        return None
    return MmaMatrix(int(parts[1]), int(parts[2]), _ELEMENTS[parts[3]], parts[4])
