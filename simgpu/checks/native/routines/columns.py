"""The checks' columns of the buffer table. A buffer that needs no such watching has zeros there."""

from simgpu.engine.native.routines.memory import Column

WRITTEN = len(Column)  # for each byte, the bits that hold a value
STATES = WRITTEN + 1  # of its extent's dwords, for the race screen
LOCKS = STATES + 1  # a byte for each page of the extent
ELEMENT_BITS = LOCKS + 1
