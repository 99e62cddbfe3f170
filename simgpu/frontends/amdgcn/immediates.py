"""How the number in a scalar instruction is written: `vmcnt(0)`, `hwreg(HW_REG_MODE, 4, 2)` and their kin."""

from collections.abc import Mapping

from simgpu.frontends.amdgcn.instruction import Immediate
from simgpu.machine.encodings import encodings_of
from simgpu.machine.formats import Field
from simgpu.machine.targets import Target

# The counters of `s_waitcnt_depctr`. One that is all ones is not waited for.
DEPCTR = {
    "depctr_hold_cnt": Field("7"),
    "depctr_sa_sdst": Field("0"),
    "depctr_va_vdst": Field("15:12"),
    "depctr_va_sdst": Field("11:9"),
    "depctr_va_ssrc": Field("8"),
    "depctr_va_vcc": Field("1"),
    "depctr_vm_vsrc": Field("4:2"),
}
HWREG = Field("5:0"), Field("10:6"), Field("15:11")  # the register, its first bit, and one less than the width
DELAY = {"instid0": Field("3:0"), "instskip": Field("6:4"), "instid1": Field("10:7")}
SKIPS = ("SAME", "NEXT", "SKIP_1", "SKIP_2", "SKIP_3", "SKIP_4")
INDEXED = ("SRC0", "SRC1", "SRC2", "DST")  # the bits of `gpr_idx(...)`
VERSION_BITS = {"UC_VERSION_W64_BIT": 1 << 13, "UC_VERSION_W32_BIT": 1 << 14, "UC_VERSION_MDP_BIT": 1 << 15}


def immediate_text(immediate: Immediate, target: Target) -> str:
    value = immediate.value
    match immediate.type:
        case "hex":
            return f"{value:#x}"
        case "number":
            return number_text(value)
        case "optional":
            return str(value) if value else ""
        case "waitcnt":
            return _counters(wait_fields(target), value)
        case "depctr":
            unused = value & ~sum(field.mask for field in DEPCTR.values())
            return f"{value:#x}" if unused else _counters(DEPCTR, value)
        case "gpr_idx":
            indexed = ",".join(name for bit, name in enumerate(INDEXED) if value >> bit & 1)
            return f"gpr_idx({indexed})" if value < 1 << len(INDEXED) else f"{value:#x}"
        case "attribute":
            return f"attr{value & 63}.{'xyzw'[value >> 6]}"
        case "parameter":
            return dict(enumerate(("p10", "p20", "p0"))).get(value, str(value))
        case "hwreg":
            return _hwreg(value, target)
        case "sendmsg":
            return _message(value, target)
        case "delay":
            return _delay(value, target)
        case "version":
            return _version(value, target)
    return str(value)


def number_text(value: int) -> str:
    return str(value) if value <= 64 else f"{value:#x}"


def name_of(table: str, value: int, target: Target) -> str | None:
    return next((name for name, each in encodings_of(target).names[table].items() if each == value), None)


def wait_fields(target: Target) -> dict[str, Field]:
    pieces = {name: target.wait_fields[name][::-1] for name in ("vmcnt", "expcnt", "lgkmcnt")}
    return {name: Field(",".join(f"{low + width - 1}:{low}" for low, width in each)) for name, each in pieces.items()}


def _counters(fields: Mapping[str, Field], value: int) -> str:
    awaited = {name: field for name, field in fields.items() if value & field.mask != field.mask}
    return " ".join(f"{name}({field.get(value)})" for name, field in (awaited or fields).items())


def _hwreg(value: int, target: Target) -> str:
    register, first, width = (field.get(value) for field in HWREG)
    name = name_of("hwreg", register, target) or register
    return f"hwreg({name})" if (first, width) == (0, 31) else f"hwreg({name}, {first}, {width + 1})"


def _message(value: int, target: Target) -> str:
    if target.major > 9:
        name = name_of("sendmsg", value & 0xFF, target)
        return f"sendmsg({name})" if name else f"sendmsg({value}, 0, 0)" if value < 0x100 else str(value)
    known = value & 0x37F  # the message, its operation and its stream
    if name := name_of("sendmsg", known, target):
        return f"sendmsg({name.replace(',', ', ')})"
    return f"sendmsg({value & 15}, {value >> 4 & 7}, {value >> 8})" if value == known else str(value)


def _delay(value: int, target: Target) -> str:
    parts = []
    for name, field in DELAY.items():
        if number := field.get(value):
            text = dict(enumerate(SKIPS)).get(number) if name == "instskip" else name_of("instid", number, target)
            parts.append(f"{name}({text or number})")
    return " | ".join(parts) or "0"


def _version(value: int, target: Target) -> str:
    if value & 0x1F00:
        return f"{value:#x}"
    flags = [name for name, bit in VERSION_BITS.items() if value & bit]
    text = name_of("version", value & 0xFF, target) or str(value & 0xFF)
    for index, flag in enumerate(flags):
        text = f"({text})|{flag}" if index else f"{text}|{flag}"
    return text
