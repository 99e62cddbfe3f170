"""The registers that a wave is given. The hardware rounds up what the kernel descriptor asks for."""

from simgpu.frontends.amdgcn.descriptor import Descriptor
from simgpu.frontends.amdgcn.mode import Field
from simgpu.machine.targets import Target

NAMEABLE = {"v": 256, "a": 256, "s": 106}  # by file

_VGPR_BLOCKS, _SGPR_BLOCKS = Field(0, 6), Field(6, 4)  # in rsrc1, each less one
_SHARED_VGPR_BLOCKS = Field(0, 4)  # in gfx11's rsrc3
_BLOCK, _SGPR_GRANULE = 8, 16
SIMD_VGPR_GRANULES, _SIMD_SGPRS = 64, 800


def vgpr_block(target: Target, wave: int) -> int:
    """The unit in which a descriptor counts VGPRs."""
    return _BLOCK if target.has("unified_registers") or wave == 32 else _BLOCK // 2


def allocated(descriptor: Descriptor, target: Target, wave: int) -> dict[str, int]:
    """By file. Where VGPRs and AGPRs share a file, a VGPR's number may reach into the AGPRs."""
    vgprs = _vgpr_granules(descriptor, target, wave) * _vgpr_granule(target, wave)
    if target.major == 11 and wave == 64:
        vgprs += _BLOCK * _SHARED_VGPR_BLOCKS.of(descriptor.rsrc3)
    counts = {"v": vgprs, "a": max(vgprs - descriptor.accum_offset, 0) if target.has("unified_registers") else vgprs}
    if target.major == 9:  # a later wave has them all
        counts["s"] = _rounded_up(_BLOCK * (_SGPR_BLOCKS.of(descriptor.rsrc1) + 1), _SGPR_GRANULE)
    return {file: min(counts.get(file, most), most) for file, most in NAMEABLE.items()}


def occupancy(descriptor: Descriptor, target: Target, wave: int) -> int:
    """How many such waves the registers of a SIMD hold. SGPRs count as the fewest that the descriptor can mean."""
    by_vgprs = SIMD_VGPR_GRANULES // _vgpr_granules(descriptor, target, wave)
    sgprs = _BLOCK * _SGPR_BLOCKS.of(descriptor.rsrc1) + 1
    return min(by_vgprs, _SIMD_SGPRS // sgprs) if target.major == 9 else by_vgprs


def shortage(file: str, count: int) -> str:
    """Ends a message about a register that the wave lacks."""
    return f"the kernel descriptor gives a wave {count or 'no'} {file.upper()}GPRs"


def _vgpr_granule(target: Target, wave: int) -> int:
    return target.vgpr_granule * 64 // wave


def _vgpr_granules(descriptor: Descriptor, target: Target, wave: int) -> int:
    asked = vgpr_block(target, wave) * (_VGPR_BLOCKS.of(descriptor.rsrc1) + 1)
    return -(-asked // _vgpr_granule(target, wave))


def _rounded_up(count: int, granule: int) -> int:
    return count + -count % granule
