"""`.amdhsa_kernel`: the directives that fill in a kernel descriptor, and their defaults."""

from dataclasses import dataclass, field
from typing import NamedTuple

from simgpu.errors import InputError
from simgpu.frontends.amdgcn.allocation import vgpr_block
from simgpu.frontends.amdgcn.assembly.predefined import extra_sgprs
from simgpu.frontends.amdgcn.assembly.symbols import Expression, absolute
from simgpu.frontends.amdgcn.descriptor import USER_SGPRS, Descriptor
from simgpu.machine.targets import Target

PREFIX = ".amdhsa_"


class _Field(NamedTuple):
    word: str  # of `Descriptor`; none if it only goes into another's value
    low: int = 0
    width: int = 1
    default: int = 0


_EXCEPTIONS = ("fp_ieee_invalid_op", "fp_denorm_src", "fp_ieee_div_zero", "fp_ieee_overflow", "fp_ieee_underflow")
_EVERYWHERE = {
    "group_segment_fixed_size": _Field("lds_bytes", 0, 32),
    "private_segment_fixed_size": _Field("scratch_bytes", 0, 32),
    "kernarg_size": _Field("kernarg_bytes", 0, 32),
    **{f"user_sgpr_{name}": _Field("properties", bit) for bit, name in enumerate(USER_SGPRS)},
    "uses_dynamic_stack": _Field("properties", 11),
    "user_sgpr_count": _Field("rsrc2", 1, 5),
    "system_sgpr_workgroup_id_x": _Field("rsrc2", 7, default=1),
    "system_sgpr_workgroup_id_y": _Field("rsrc2", 8),
    "system_sgpr_workgroup_id_z": _Field("rsrc2", 9),
    "system_sgpr_workgroup_info": _Field("rsrc2", 10),
    "system_vgpr_workitem_id": _Field("rsrc2", 11, 2),
    **{
        f"exception_{name}": _Field("rsrc2", bit)
        for bit, name in enumerate((*_EXCEPTIONS, "fp_ieee_inexact", "int_div_zero"), 24)
    },
    "float_round_mode_32": _Field("rsrc1", 12, 2),
    "float_round_mode_16_64": _Field("rsrc1", 14, 2),
    "float_denorm_mode_32": _Field("rsrc1", 16, 2),
    "float_denorm_mode_16_64": _Field("rsrc1", 18, 2, default=3),
    "fp16_overflow": _Field("rsrc1", 26),
    "next_free_vgpr": _Field("", 0, 10),
    "next_free_sgpr": _Field("", 0, 7),
    "reserve_vcc": _Field("", default=1),
    "reserve_xnack_mask": _Field(""),
}
_BEFORE_GFX12 = {"dx10_clamp": _Field("rsrc1", 21, default=1), "ieee_mode": _Field("rsrc1", 23, default=1)}
_UNIFIED = {
    "accum_offset": _Field("", 0, 9),
    "tg_split": _Field("rsrc3", 16),
    "user_sgpr_kernarg_preload_length": _Field("preload", 0, 7),
    "user_sgpr_kernarg_preload_offset": _Field("preload", 7, 9),
}
_RDNA = {
    "wavefront_size32": _Field("properties", 10),
    "workgroup_processor_mode": _Field("rsrc1", 29, default=1),
    "memory_ordered": _Field("rsrc1", 30, default=1),
    "forward_progress": _Field("rsrc1", 31, default=1),
}
_GFX11 = {"shared_vgpr_count": _Field("rsrc3", 0, 4), "inst_pref_size": _Field("rsrc3", 4, 6)}
_GFX12 = {"round_robin_scheduling": _Field("rsrc1", 21), "inst_pref_size": _Field("rsrc3", 4, 8)}
_SGPR_GRANULE = 8
_SGPR_GRANULES_AT = 6  # in rsrc1, above those of VGPRs


def _fields(target: Target) -> dict[str, _Field]:
    fields = _EVERYWHERE | {9: _BEFORE_GFX12, 11: _BEFORE_GFX12 | _RDNA | _GFX11, 12: _RDNA | _GFX12}[target.major]
    fields |= _UNIFIED if target.has("unified_registers") else {}
    if target.has("architected_scratch"):
        del fields["user_sgpr_private_segment_buffer"], fields["user_sgpr_flat_scratch_init"]
        return fields | {"enable_private_segment": _Field("rsrc2")}
    scratch = {"system_sgpr_private_segment_wavefront_offset": _Field("rsrc2")}
    return fields | scratch | {"reserve_flat_scratch": _Field("", default=1)}


@dataclass
class KernelBlock:
    """What stands between `.amdhsa_kernel` and `.end_amdhsa_kernel`."""

    name: str
    target: Target
    line: int
    given: dict[str, tuple[Expression, int]] = field(default_factory=dict)  # each with its line

    def __post_init__(self) -> None:
        self._fields = _fields(self.target)

    def give(self, directive: str, value: Expression, line: int) -> None:
        name = directive.removeprefix(PREFIX)
        if name not in self._fields:
            raise InputError(f"a kernel descriptor of {self.target} has no {directive[:80]}")
        if name in self.given:
            raise InputError(f"{directive} is given twice")
        self.given[name] = value, line

    def descriptor(self, entry_offset: int, wave: int, xnack: bool) -> Descriptor:
        """`wave` and `xnack` are defaults."""
        target, values = self.target, self._values({"wavefront_size32": wave == 32, "reserve_xnack_mask": xnack})
        words = {each.word: 0 for each in self._fields.values()} | {"rsrc3": 0}
        for name, each in self._fields.items():
            words[each.word] |= values[name] << each.low
        granule = vgpr_block(target, 32 if values.get("wavefront_size32") else 64)
        words["rsrc1"] |= self._granules("next_free_vgpr", values["next_free_vgpr"], granule, 64)
        if target.major == 9:
            reserved = (values.get(f"reserve_{name}", 0) for name in ("vcc", "flat_scratch", "xnack_mask"))
            sgprs = values["next_free_sgpr"] + extra_sgprs(target, *reserved)
            words["rsrc1"] |= self._granules("next_free_sgpr", sgprs, _SGPR_GRANULE, 16) << _SGPR_GRANULES_AT
        if (offset := values.get("accum_offset")) is not None:
            if offset % 4 or not 4 <= offset <= min(256, max(values["next_free_vgpr"], 1) + 3):
                raise self._error("accum_offset", "must be a multiple of 4 from 4 to 256, and within next_free_vgpr")
            words["rsrc3"] |= offset // 4 - 1
        del words[""]
        return Descriptor(entry_offset=entry_offset, **words)

    def _values(self, defaults: dict[str, bool]) -> dict[str, int]:
        values = {name: int(defaults.get(name, each.default)) for name, each in self._fields.items()}
        for name in ("next_free_vgpr", "next_free_sgpr", "accum_offset"):
            if name in values and name not in self.given:
                raise self._error(name, "must be given")
        for name, (expression, line) in self.given.items():
            try:
                values[name] = absolute(expression)
            except InputError as error:
                raise InputError(error.cause, line) from None
            if values[name] >> self._fields[name].width:
                raise self._error(name, f"cannot be {values[name]}")
        implied = sum(count * values.get(f"user_sgpr_{name}", 0) for name, count in USER_SGPRS.items())
        implied += values.get("user_sgpr_kernarg_preload_length", 0)
        if "user_sgpr_count" not in self.given:
            values["user_sgpr_count"] = min(implied, 31)
        if values["user_sgpr_count"] < implied:
            raise self._error("user_sgpr_count", f"is less than the {implied} user SGPRs that are enabled")
        return values

    def _granules(self, name: str, count: int, granule: int, most: int) -> int:
        """One less than their number, as it is encoded."""
        if count > granule * most:
            raise self._error(name, f"is more than {self.target} has")
        return (max(count, 1) - 1) // granule

    def _error(self, name: str, cause: str) -> InputError:
        return InputError(f"{PREFIX}{name} {cause}", self.given[name][1] if name in self.given else self.line)
