"""Reads an instruction's modifiers, into the names and numbers that their fields have."""

from functools import cache

from simgpu.errors import InputError
from simgpu.frontends.amdgcn.assembly.expressions import Reader
from simgpu.frontends.amdgcn.assembly.notations import choice, read_swizzle
from simgpu.frontends.amdgcn.modifiers import HINTS, OMODS, SCOPES, SELECTIONS, UNUSED, dpp_controls, hint_kind
from simgpu.machine.encodings import encodings_of
from simgpu.machine.formats import modifier_default
from simgpu.machine.targets import Target

Setting = int | tuple[int, ...]  # which bit an entry of a list stands for depends on the opcode

MIRRORS = ("row_mirror", "row_half_mirror")
_CONTROLS = (
    *("row_shl", "row_shr", "row_ror", "row_bcast", "row_share", "row_xmask", "row_newbcast"),
    *("wave_shl", "wave_shr", "wave_rol", "wave_ror"),
)
_LISTS = ("op_sel", "op_sel_hi", "neg_lo", "neg_hi", "neg")
_DEFAULT_FORMATS = ("BUF_FMT_8_UNORM", "BUF_DATA_FORMAT_8", "BUF_NUM_FORMAT_UNORM")


def read_setting(reader: Reader, mnemonic: str, target: Target) -> tuple[str, Setting]:
    """One that has a value, as `offset:8` does, or a DPP control."""
    name = reader.take()
    if name in MIRRORS:
        return "dpp_ctrl", _dpp_control(name, target)
    reader.expect(":")
    match name:
        case "quad_perm":
            return "dpp_ctrl", _lanes(reader, name, 4, 2)
        case "dpp8":
            return name, _lanes(reader, name, 8, 3)
        case _ if name in _CONTROLS:
            return "dpp_ctrl", _dpp_control(f"{name}:{reader.integer()}", target)
        case _ if name in _LISTS:
            return name, _list(reader, name, 1, range(1, 5))
        case "bound_ctrl":  # before gfx11, 0 was how it was set: to read 0
            return name, reader.bounded(name, 0, 1) or int(target.major < 11)
        case "mul" | "div":
            text = f"{name}:{reader.integer()}"
            if text not in (*OMODS, "mul:1", "div:1"):
                raise InputError(f"a result can have mul:2, mul:4 or div:2, not {text}")
            return "omod", OMODS.index(text) if text in OMODS else 0
        case "dst_sel" | "src0_sel" | "src1_sel":
            return name, choice(reader, SELECTIONS)
        case "dst_unused":
            return name, choice(reader, UNUSED)
        case "scope":
            return name, choice(reader, SCOPES)
        case "th":
            return name, _hint(reader.take(), hint_kind(mnemonic))
        case "format" if reader.accept("["):
            return name, _buffer_format(reader, target)
        case "offset" if mnemonic == "ds_swizzle_b32" and reader.accept("swizzle"):
            return name, read_swizzle(reader)
    return name, reader.integer()


def _list(reader: Reader, name: str, most: int, lengths: range) -> tuple[int, ...]:
    reader.expect("[")
    entries = [reader.bounded(f"an entry of {name}", 0, most)]
    while reader.accept(","):
        entries.append(reader.bounded(f"an entry of {name}", 0, most))
    reader.expect("]")
    if len(entries) not in lengths:
        raise InputError(f"{name} cannot have {len(entries)} entries")
    return tuple(entries)


def _lanes(reader: Reader, name: str, count: int, width: int) -> int:
    lanes = _list(reader, name, count - 1, range(count, count + 1))
    return sum(lane << width * index for index, lane in enumerate(lanes))


@cache
def _dpp_control(text: str, target: Target) -> int:
    for value, control in dpp_controls(target).items():
        if control == text:
            return value
    raise InputError(f"{target} has no {text}")


def _hint(text: str, kind: str) -> int:
    aliases = {"BYPASS": HINTS[kind][3] if kind != "ATOMIC" else "", "RT_WB": "WB", "RT_RETURN": "RETURN"}
    name = "RT" if text == "TH_DEFAULT" else text.removeprefix(f"TH_{kind}_")
    name = aliases.get(name) or name
    if not text.startswith("TH_") or name not in HINTS[kind]:
        raise InputError(f"th:{text[:40]} is not for this instruction, which takes TH_{kind}_...")
    return HINTS[kind].index(name)


def _buffer_format(reader: Reader, target: Target) -> int:
    """gfx9's has two parts, and the table gives each beside the other's default."""
    default = value = modifier_default("format")
    names = dict.fromkeys(_DEFAULT_FORMATS, default) | encodings_of(target).names["format"]
    while not reader.accept("]"):
        if reader.next not in names:
            raise reader.unexpected(f"a buffer format of {target}")
        value ^= names[reader.take()] ^ default
        reader.accept(",")
    return value
