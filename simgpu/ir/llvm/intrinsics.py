"""Which operation a call of an intrinsic is, and which of its arguments are that operation's attributes."""

import re
from functools import lru_cache
from typing import NamedTuple

from simgpu.ir.enumerations import EXCEPTION_BEHAVIORS, ROUNDING_MODES

# A type in an overloaded name. Some names end in one by nature, so those are known by their stem, below.
_OVERLOADS = re.compile(r"(?:\.(?:v\d+)?(?:[if]\d+|bf16|p\d+\w*|sl_\w*))+$")
_WHOLE = re.compile(
    r"(?:cvt\.(?:pk\.|sr\.|scalef32\.(?:sr\.)?(?:\w*pk\d*\.)?)?(?:[a-z]+\d+\.[a-z]+\d+)"
    r"|mfma\.(?:scale\.)?\w+\.\d+x\d+x\d+(?:\w+(?:\.1k)?|\.[bf][fp]8\.[bf][fp]8|\.\w+)"
    r"|(?:wmma|swmmac|smfmac)\.\w+\.\d+x\d+x\d+(?:\.[bf][fp]8\.[bf][fp]8|\.\w+(?:\.tied)?)"
    r"|cvt\.pk(?:norm)?\.[iu]16|cvt\.off\.f32\.i4|ashr\.pk\.[iu]8\.i32"
    r"|fdot2(?:c?\.\w+\.\w+)?|dot4\.f32\.\w+\.\w+|mul(?:hi)?\.[iu]24)(?![^.])"
)
_RENAMED = {"ds.bpermute": "ds_bpermute", "ds.permute": "ds_permute", "ds.swizzle": "ds_swizzle"}

# By a pattern of the operation's name, its parameters: `_` is an operand. Those of older releases follow a `|`.
_PARAMETERS = {
    r"llvm\.intr\.abs": "_ is_int_min_poison",
    r"llvm\.intr\.read_(volatile_)?register": "register",
    r"llvm\.intr\.ct[lt]z": "_ is_zero_poison",
    r"llvm\.intr\.is\.fpclass": "_ bit",
    r"llvm\.intr\.fptrunc\.round": "_ rounding",
    r"llvm\.intr\.experimental\.constrained\.f(add|sub|mul)": "_ _ roundingmode fpExceptionBehavior",
    r"llvm\.intr\.experimental\.constrained\.fma": "_ _ _ roundingmode fpExceptionBehavior",
    r"llvm\.intr\.mem(cpy|move|set)": "_ _ _ isVolatile",
    r"llvm\.intr\.mem(cpy|set)\.inline": "_ _ _ isVolatile",
    r"llvm\.intr\.(lifetime\.\w+|invariant\.start)": "_ | size _",
    r"llvm\.intr\.invariant\.end": "_ size _",
    r"llvm\.intr\.expect\.with\.probability": "_ _ prob",
    r"llvm\.intr\.masked\.(load|gather)": "_ _ _ | _ alignment _ _",
    r"llvm\.intr\.masked\.(store|scatter)": "_ _ _ | _ _ alignment _",
    r"llvm\.intr\.vector\.(extract|insert)": "_ pos | _ _ pos",
    r"rocdl\.mfma\.scale\..*": "_ _ _ cbsz blgp opselA _ opselB _",
    r"rocdl\.mfma\..*": "_ _ _ cbsz abid blgp",
    r"rocdl\.(wmma\.i32\..*|sudot\d)": "signA _ signB _ _ clamp",
    r"rocdl\.swmmac\.i32\..*": "signA _ signB _ _ _ clamp",
    r"rocdl\.wmma\..*": "_ _ _ opsel",
    r"rocdl\.([su]dot\d|fdot2|fdot2c?\.f32\.bf16)": "_ _ _ clamp",
    r"rocdl\.update\.dpp": "_ _ dppCtrl rowMask bankMask boundCtrl",
    r"rocdl\.permlanex?16": "_ _ _ _ fi boundControl",
    r"rocdl\.permlanex?16\.var": "_ _ _ fi boundControl",
    r"rocdl\.permlane(16|32)\.swap": "_ _ fi boundControl",
    r"rocdl\.cvt\.f32\.\w+8": "_ byteSel",
    r"rocdl\.cvt\.pk\.f32\.\w+8": "_ wordSel",
    r"rocdl\.cvt\.pk\.\w+8\.f32": "_ _ _ wordSel",
    r"rocdl\.cvt\.sr\.\w+8\.f32": "_ _ _ byteSel",
    r"rocdl\.cvt\.scalef32\.(f32\.\w+8|pk\.\w+\.fp4)": "_ _ srcSelIndex",
    r"rocdl\.cvt\.scalef32\.f16\.\w+8": "_ _ _ srcSelIndex dstLoHiSel",
    r"rocdl\.cvt\.scalef32\.pk\.\w+\.\w+8": "_ _ srcLoHiSel",
    r"rocdl\.cvt\.scalef32\.pk\.\w+8\.\w+": "_ _ _ dstLoHiSel | _ _ _ _ dstLoHiSel",
    r"rocdl\.cvt\.scalef32\.(pk\.fp4|sr\.\w+8|sr\.pk\.fp4)\.\w+": "_ _ _ dstSelIndex | _ _ _ _ dstSelIndex",
    r"rocdl\.(global\.load(\.async)?|load(\.async)?\.to)\.lds": "_ _ size offset aux",
    r"rocdl\.raw\.ptr\.buffer\.load(\.async)?\.lds": "_ _ _ _ _ _ aux",
    r"rocdl\.(raw|struct)(\.ptr)?(\.atomic)?\.buffer\.((load|store)(\.format)?|atomic\..+)": (
        "_ _ _ aux | _ _ _ _ aux | _ _ _ _ _ aux | _ _ _ _ _ _ aux"
    ),
    r"rocdl\.(raw|struct)(\.ptr)?\.tbuffer\.\w+": "_ _ _ format aux | _ _ _ _ format aux | _ _ _ _ _ format aux",
    r"rocdl\.(ptr\.)?s\.buffer\.load": "_ _ aux",
    r"rocdl\.s\.waitcnt": "bitfield",
    r"rocdl\.s\.(wait\.\w+|nop|sleep)": "count",
    r"rocdl\.s\.barrier\.(signal|wait)": "id",
    r"rocdl\.s\.setprio": "priority",
    r"rocdl\.sched\.barrier": "mask",
    r"rocdl\.sched\.group\.barrier": "mask size groupId",
    r"rocdl\.iglp\.opt": "variant",
    r"rocdl\.asyncmark": "stages",
    r"rocdl\.wait\.asyncmark": "count stages | count",
}
_NUMBERS = {("roundingmode", f"round.{name}"): number for number, name in enumerate(ROUNDING_MODES)} | {
    ("fpExceptionBehavior", f"fpexcept.{name}"): number for number, name in enumerate(EXCEPTION_BEHAVIORS)
}


class Spelling(NamedTuple):
    name: str
    parameters: tuple[str | None, ...]  # for each argument, the attribute that it becomes; None for an operand


@lru_cache(maxsize=4096)
def spelling_of(intrinsic: str, arguments: int) -> Spelling:
    """An intrinsic that MLIR has no operation for gets the name that one would have."""
    name = _operation_name(intrinsic)
    forms = next((forms for pattern, forms in _PARAMETERS.items() if re.fullmatch(pattern, name)), "")
    parameters = next((form.split() for form in forms.split("|") if len(form.split()) == arguments), ["_"] * arguments)
    return Spelling(name, tuple(None if parameter == "_" else parameter for parameter in parameters))


def attribute_for(parameter: str, argument: int | str) -> int | str:
    """MLIR numbers what LLVM names in metadata."""
    return _NUMBERS.get((parameter, str(argument)), argument)


def _operation_name(intrinsic: str) -> str:
    if not intrinsic.startswith("llvm.amdgcn."):
        return "llvm.intr." + _OVERLOADS.sub("", intrinsic.removeprefix("llvm."))
    name = intrinsic.removeprefix("llvm.amdgcn.")
    whole = _WHOLE.match(name)
    name = whole[0] if whole and _OVERLOADS.sub("", name[whole.end() :]) == "" else _OVERLOADS.sub("", name)
    if name.startswith("wmma"):
        name = re.sub(r"8\.(?=[bf][fp]8)", "8_", name)
    return "rocdl." + _RENAMED.get(name, name)
