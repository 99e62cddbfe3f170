"""The kernel descriptor: the 64 bytes at `name.kd`, which say how a wave starts."""

import struct
from dataclasses import dataclass
from typing import Self

SIZE = 64
_LAYOUT = struct.Struct("<III4xq20xIIIHH4x")

# Each with its count of registers, in the order of their bits and of their places from s0 on.
USER_SGPRS = {
    "private_segment_buffer": 4,
    "dispatch_ptr": 2,
    "queue_ptr": 2,
    "kernarg_segment_ptr": 2,
    "dispatch_id": 2,
    "flat_scratch_init": 2,
    "private_segment_size": 1,
}


def _bits(word: int, low: int, width: int = 1) -> int:
    return word >> low & (1 << width) - 1


@dataclass(frozen=True)
class Descriptor:
    lds_bytes: int = 0  # static
    scratch_bytes: int = 0  # for each lane
    kernarg_bytes: int = 0  # 0 if it is not known
    entry_offset: int = 0  # from the descriptor to the code
    rsrc3: int = 0
    rsrc1: int = 0
    rsrc2: int = 0
    properties: int = 0
    preload: int = 0

    @classmethod
    def unpack(cls, data: bytes) -> Self:
        return cls(*_LAYOUT.unpack(data))

    def pack(self) -> bytes:
        return _LAYOUT.pack(*vars(self).values())

    @property
    def wave(self) -> int:
        return 32 if _bits(self.properties, 10) else 64

    @property
    def user_sgprs(self) -> dict[str, int]:
        """Those of `USER_SGPRS` that are enabled."""
        return {name: count for bit, (name, count) in enumerate(USER_SGPRS.items()) if _bits(self.properties, bit)}

    @property
    def user_sgpr_count(self) -> int:
        """Where the system SGPRs start, which may be past the last user SGPR."""
        return _bits(self.rsrc2, 1, 5)

    @property
    def preloaded_dwords(self) -> range:
        """Those of the kernel's arguments that follow the user SGPRs."""
        first = _bits(self.preload, 7, 9)
        return range(first, first + _bits(self.preload, 0, 7))

    @property
    def workgroup_ids(self) -> tuple[int, ...]:
        """The axes whose id is put in an SGPR."""
        return tuple(axis for axis in range(3) if _bits(self.rsrc2, 7 + axis))

    @property
    def has_workgroup_info(self) -> bool:
        return bool(_bits(self.rsrc2, 10))

    @property
    def workitem_ids(self) -> int:
        """How many axes, from x on."""
        return _bits(self.rsrc2, 11, 2) + 1

    @property
    def has_scratch(self) -> bool:
        return bool(_bits(self.rsrc2, 0))

    @property
    def has_dynamic_stack(self) -> bool:
        return bool(_bits(self.properties, 11))

    @property
    def accum_offset(self) -> int:
        """From gfx90a on, the VGPR that is a0."""
        return 4 * (_bits(self.rsrc3, 0, 6) + 1)

    def mode(self, major: int) -> int:
        """The MODE register as a wave starts. From gfx12 on it has no DX10_CLAMP or IEEE."""
        legacy = _bits(self.rsrc1, 21) << 8 | _bits(self.rsrc1, 23) << 9 if major < 12 else 0
        return _bits(self.rsrc1, 12, 8) | legacy | _bits(self.rsrc1, 26) << 23
