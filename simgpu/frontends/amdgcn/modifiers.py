"""How an instruction's modifiers are written."""

from functools import cache

from simgpu.frontends.amdgcn.immediates import name_of
from simgpu.frontends.amdgcn.instruction import Instruction
from simgpu.machine.encodings import Modifier
from simgpu.machine.targets import Target

SELECTIONS = ("BYTE_0", "BYTE_1", "BYTE_2", "BYTE_3", "WORD_0", "WORD_1", "DWORD")
UNUSED = ("UNUSED_PAD", "UNUSED_SEXT", "UNUSED_PRESERVE")
_CHOICES = {"dst_sel": SELECTIONS, "src0_sel": SELECTIONS, "src1_sel": SELECTIONS, "dst_unused": UNUSED}
OMODS = ("", "mul:2", "mul:4", "div:2")
SCOPES = ("SCOPE_CU", "SCOPE_SE", "SCOPE_DEV", "SCOPE_SYS")

# The values of `th`. With SCOPE_SYS, the fourth of a load's and a store's is called BYPASS.
HINTS = {
    "LOAD": ("RT", "NT", "HT", "LU", "NT_RT", "RT_NT", "NT_HT", None),
    "STORE": ("RT", "NT", "HT", "WB", "NT_RT", "RT_NT", "NT_HT", "NT_WB"),
    "ATOMIC": ("RT", "RETURN", "NT", "NT_RETURN", "CASCADE_RT", None, "CASCADE_NT", None),
}


@cache
def dpp_controls(target: Target) -> dict[int, str]:
    """Those from 0x100 on; the ones below are `quad_perm`."""
    rows = {0x100: "row_shl", 0x110: "row_shr", 0x120: "row_ror"}
    controls = {first + by: f"{name}:{by}" for first, name in rows.items() for by in range(1, 16)}
    controls |= {0x140: "row_mirror", 0x141: "row_half_mirror"}
    if target.major > 9:
        rows = {0x150: "row_share", 0x160: "row_xmask"}
    else:
        rows = {0x150: "row_newbcast"} if target.has("dpp_row_share") else {}
        controls |= {0x130: "wave_shl:1", 0x134: "wave_rol:1", 0x138: "wave_shr:1", 0x13C: "wave_ror:1"}
        controls |= {0x142: "row_bcast:15", 0x143: "row_bcast:31"}
    return controls | {first + lane: f"{name}:{lane}" for first, name in rows.items() for lane in range(16)}


def is_reserved(name: str, value: int, target: Target) -> bool:
    """Whether a modifier's field holds a value that means nothing."""
    if name == "dpp_ctrl":
        return value >= 0x100 and value not in dpp_controls(target)
    return name in _CHOICES and value >= len(_CHOICES[name])


def modifier_text(modifier: Modifier, instruction: Instruction, target: Target) -> str:
    """Empty where LLVM leaves it out."""
    name, value = modifier.name, instruction.modifiers[modifier.name]
    match name:
        case "dpp_ctrl" if value < 0x100:
            return f"quad_perm:{_list(value, 4, 2)}"
        case "dpp_ctrl":
            return dpp_controls(target)[value]
        case "dpp8":
            return f"dpp8:{_list(value, 8, 3)}"
        case "row_mask" | "bank_mask":
            return f"{name}:{value:#x}"
        case _ if name in _CHOICES:
            return f"{name}:{_CHOICES[name][value]}"
        case _ if value == modifier.default and not (name == "op_sel_hi" and None in modifier.entries):
            return ""
        case _ if modifier.entries:
            return f"{name}:[{','.join('0' if bit is None else str(value >> bit & 1) for bit in modifier.entries)}]"
        case "omod":
            return OMODS[value]
        case "bitop3":
            return f"bitop3:{value if value <= 10 else hex(value)}"
        case "scope":
            return f"scope:{SCOPES[value]}"
        case "th":
            return f"th:{_hint(instruction)}"
        case "format":
            return f"format:{_buffer_format(value, target)}"
        case "offset" if instruction.mnemonic == "ds_swizzle_b32":
            return f"offset:{_swizzle(value)}"
    return name if modifier.field.width == 1 and name not in ("bound_ctrl", "fi") else f"{name}:{value}"


def _list(value: int, count: int, width: int) -> str:
    return f"[{','.join(str(value >> width * index & (1 << width) - 1) for index in range(count))}]"


def hint_kind(mnemonic: str) -> str:
    return "ATOMIC" if "_atomic_" in mnemonic else "STORE" if "_store_" in mnemonic else "LOAD"


def _hint(instruction: Instruction) -> str:
    kind, value, scope = hint_kind(instruction.mnemonic), instruction.modifiers["th"], instruction.modifier("scope")
    name = HINTS[kind][value]
    if kind == "ATOMIC" and value >= 4:  # it cascades only to the device or beyond
        name = HINTS[kind][value & ~1] if scope >= SCOPES.index("SCOPE_DEV") else None
    elif kind != "ATOMIC" and value == 3 and SCOPES[scope] == "SCOPE_SYS":
        name = "BYPASS"
    return f"TH_{kind}_{name or hex(value)}" if name or kind == "ATOMIC" else hex(value)


def _buffer_format(value: int, target: Target) -> str:
    """gfx9's has two parts, and each is named only if it is not the default."""
    parts = [value] if target.major > 9 else [part for part in (value & 15, value & ~15 | 1) if part != 1]
    names = [name for part in parts if (name := name_of("format", part, target))]
    return f"[{','.join(names)}]" if len(names) == len(parts) else str(value)


def _swizzle(value: int) -> str:
    if value >= 0xE000:
        return f"swizzle(FFT,{value & 31})"
    if value >= 0xC000:
        return f"swizzle(ROTATE,{value >> 10 & 1},{value >> 5 & 31})"
    if value >= 0x8000:
        return f"swizzle(QUAD_PERM,{_list(value, 4, 2)[1:-1]})" if value < 0x8100 else str(value)
    keep, force, flip = value & 31, value >> 5 & 31, value >> 10
    if (keep, force) == (31, 0) and flip.bit_count() == 1:
        return f"swizzle(SWAP,{flip})"
    if (keep, force) == (31, 0) and flip and (flip + 1).bit_count() == 1:
        return f"swizzle(REVERSE,{flip + 1})"
    group = 32 - keep
    if group > 1 and group.bit_count() == 1 and force < group and not flip:
        return f"swizzle(BROADCAST,{group},{force})"
    from_zero, from_one = force ^ flip, (keep | force) ^ flip
    letters = ("0pi1"[(from_zero >> bit & 1) * 2 + (from_one >> bit & 1)] for bit in reversed(range(5)))
    return f'swizzle(BITMASK_PERM,"{"".join(letters)}")'
