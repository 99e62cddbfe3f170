"""Formulas on the tags that tell which buffer an integer came from."""

from simgpu.engine.native.routines.elementwise import Unless
from simgpu.engine.native.routines.memory import IDLE
from simgpu.numerics.simd import Value, where
from simgpu.program.buffers import UNKNOWN_ID
from simgpu.program.values import DWORD

_ID_BITS = 16
MAX_BUFFERS = 1 << _ID_BITS


def tag_of(id: Value) -> Value:
    return where(id > UNKNOWN_ID, ~id << _ID_BITS | id, 0)


def belongs(tag: Value, id: Value, active: Value) -> Unless:
    return Unless(None, active & tag.differs(0) & tag.differs(tag_of(id)))


def pair_before(position: Value, start: int) -> Value:
    """Of the aligned 8 bytes whose high word lies so far into the access, if it is a high one."""
    return where((position >= 0) & (position + start & 7).equals(DWORD), position + (start - DWORD), IDLE)
