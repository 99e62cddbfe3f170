"""A kernel that makes one call, and its inputs."""

import re
from typing import NamedTuple

import ml_dtypes
import numpy as np

THREADS, SLOT = 128, 128  # and the bytes that a thread has for each operand, and for its result
FLOATS = {"half": np.float16, "bfloat": ml_dtypes.bfloat16, "float": np.float32, "double": np.float64}
LDS_VARIABLE = f"@lds = internal addrspace(3) global [{THREADS} x <4 x i32>] undef, align 16\n"

_USUAL_TYPES = {"Any": "i32", "iAny": "i32", "fAny": "float", "pAny": "ptr addrspace(1)", "vAny": "<2 x i32>"}
_USUAL_POINTERS = {
    "ptr": "%flat",
    "ptr addrspace(1)": "%global",
    "ptr addrspace(3)": "%lds",
    "ptr addrspace(8)": "%rsrc",
}
_MANGLED = {"half": "f16", "bfloat": "bf16", "float": "f32", "double": "f64"}
# Each comes after those that it uses. A kernel has only the ones that it needs.
_VALUES = {
    "%offset": "mul i32 %id, 16",
    "%index": "xor i32 %id, 5",
    "%same_offset": "and i32 %scalar, 255",
    "%global": "getelementptr <4 x i32>, ptr addrspace(1) %memory, i32 %id",
    "%flat": "addrspacecast ptr addrspace(1) %global to ptr",
    "%any": "load i32, ptr addrspace(1) %global",
    "%small": "and i32 %any, 15",
    "%whole": "uitofp i32 %small to float",
    "%number": "load float, ptr addrspace(1) %global",
    "%lds": "getelementptr <4 x i32>, ptr addrspace(3) @lds, i32 %id",
    "%flat_lds": "addrspacecast ptr addrspace(3) %lds to ptr",
    "%first": "and i32 %id, -{wave}",
    "%wave": "call i32 @llvm.amdgcn.readfirstlane.i32(i32 %first)",
    "%wave_lds": "getelementptr <4 x i32>, ptr addrspace(3) @lds, i32 %wave",
    "%rsrc": "call ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc.p8.p1(ptr addrspace(1) %memory, i16 {stride}, "
    "i64 {records}, i32 {flags})",
    "%address": "ptrtoint ptr addrspace(1) %memory to i64",
    "%base": "or i64 %address, {high_stride}",
    "%halves": "bitcast i64 %base to <2 x i32>",
    "%words": "shufflevector <2 x i32> %halves, <2 x i32> <i32 {records}, i32 {flags}>, "
    "<4 x i32> <i32 0, i32 1, i32 2, i32 3>",
}
_BARRIER = """fence syncscope("workgroup") release
    call void @llvm.amdgcn.s.barrier()
    fence syncscope("workgroup") acquire"""


class Kernel(NamedTuple):
    name: str
    text: str  # of the function alone
    loaded: list[str]  # the types of the operands that come from memory
    result: str


def kernel_for(intrinsic, call, name, target, wave):
    overloads = call.types.replace("mask", f"i{wave}").split(";") if call.types else []
    overloads += [_USUAL_TYPES[kind] for kind in intrinsic.overloads[len(overloads) :]]
    results, types = (
        [overloads[each] if isinstance(each, int) else each for each in side]
        for side in (intrinsic.results, intrinsic.parameters)
    )
    given = call.arguments.split(", ") if call.arguments else []
    given += ["_"] * (len(types) - len(given))
    usual = _buffer_arguments(intrinsic, types, target)
    lines, arguments = [], []
    for at, (type, value) in enumerate(zip(types, given)):
        if value == "_":
            value = usual.get(at) or ("0" if at in intrinsic.immediates else _USUAL_POINTERS.get(type, "_"))
        if value in ("_", "%same"):
            lines.append(_load(at, type, "%id" if value == "_" else "100"))
            value = f"%x{at}"
        arguments.append(f"{type} {value}")
    result = f"{{{', '.join(results)}}}" if len(results) > 1 else results[0] if results else "void"
    callee = ".".join([f"@llvm.amdgcn.{intrinsic.name}", *map(_mangled, overloads)])
    lines += [call.before, f"{'%call = ' * bool(results)}call {result} {callee}({', '.join(arguments)})", call.after]
    lines.append(_store(["i32"], "%result") if call.after else _store(results, "%call"))
    text = _function(name, "\n".join(lines), call.partial, _settings(intrinsic.name, target, wave))
    return Kernel(name, text, types, "i32" if call.after or not results else results[0])


def _buffer_arguments(intrinsic, types, target):
    """By position: the descriptor, and those that say where. Some threads' places are out of range."""
    if "buffer." not in intrinsic.name or not {"<4 x i32>", "ptr addrspace(8)"} & set(types):
        return {}
    first = max(at for at, type in enumerate(types) if type in ("<4 x i32>", "ptr addrspace(8)"))
    place = ["%index", "8"] if intrinsic.name.startswith("struct") else ["%offset"]
    pairs_of_floats = "50" if target.major >= 10 else str(11 | 7 << 4)
    rest = [*place, "16", *[pairs_of_floats] * ("tbuffer" in intrinsic.name)]
    descriptor = "%words" if types[first] == "<4 x i32>" else "%rsrc"
    return {first: descriptor} | dict(enumerate(rest, first + (3 if intrinsic.name.endswith(".lds") else 1)))


def _settings(name, target, wave):
    """The descriptor's format is pairs of floats, in order."""
    stride, records = (32, 100) if name.startswith("struct") else (0, 1608)
    flags = 0xFAC | (50 << 12 | (0 if stride else 3) << 28 if target.major >= 10 else 11 << 15 | 7 << 12)
    return {"wave": wave, "stride": stride, "records": records, "flags": flags, "high_stride": stride << 48}


def _load(at, type, thread):
    address = f"%p{at} = getelementptr [{THREADS} x [{SLOT} x i8]], ptr addrspace(1) %in, i32 {at}, i32 {thread}\n"
    if type == "i1":
        return f"{address}%byte{at} = load i8, ptr addrspace(1) %p{at}\n%x{at} = trunc i8 %byte{at} to i1"
    return f"{address}%x{at} = load {type}, ptr addrspace(1) %p{at}, align 16"


def _store(types, value):
    lines = []
    for at, type in enumerate(types):
        part = f"%part{at}" if len(types) > 1 else value
        lines += [f"{part} = extractvalue {{{', '.join(types)}}} {value}, {at}"] * (len(types) > 1)
        if type == "i1":
            lines.append(f"%wide{at} = zext i1 {part} to i32")
            type, part = "i32", f"%wide{at}"
        lines.append(f"%to{at} = getelementptr [{SLOT} x i8], ptr addrspace(1) %out, i32 %id, i32 {16 * at}")
        lines.append(f"store {type} {part}, ptr addrspace(1) %to{at}, align 16")
    return "\n".join(lines)


def _function(name, body, partial, settings):
    """If it uses LDS, that starts as a copy of `%memory`, and is copied back."""
    start = end = ""
    if re.search(r"[%@](\w+_)?lds\b", body):
        start = (
            f"%old = load <4 x i32>, ptr addrspace(1) %global\nstore <4 x i32> %old, ptr addrspace(3) %lds\n{_BARRIER}"
        )
        end = f"{_BARRIER}\n%new = load <4 x i32>, ptr addrspace(3) %lds\n"
        end += f"%back = getelementptr <4 x i32>, ptr addrspace(1) %global, i32 {2 * THREADS}\n"
        end += "store <4 x i32> %new, ptr addrspace(1) %back"
    values = ""
    for value, definition in reversed(_VALUES.items()):
        if re.search(rf"{value}\b", values + start + body):
            values = f"{value} = {definition.format(**settings)}\n{values}"
    parameters = "ptr addrspace(1) %in, ptr addrspace(1) %out, ptr addrspace(1) %memory, i32 %scalar"
    attributes = f'"amdgpu-flat-work-group-size"="{THREADS},{THREADS}"' + " strictfp" * ("constrained" in body)
    return f"""
    define amdgpu_kernel void @{name}({parameters}) {attributes} {{
    %id = call i32 @llvm.amdgcn.workitem.id.x()
    {values}{start}
    %third = urem i32 %id, 3
    %calls = icmp ne i32 %third, 0
    br i1 {"%calls" if partial else "true"}, label %body, label %end
    body:
    {body}
    br label %end
    end:
    {end}
    ret void
    }}"""


def _mangled(type):
    if type.startswith("ptr"):
        return f"p{''.join(re.findall('[0-9]', type)) or 0}"
    vector = re.fullmatch(r"<(\d+) x (\w+)>", type)
    return f"v{vector[1]}{_mangled(vector[2])}" if vector else _MANGLED.get(type, type)


def element_of(type):
    return type.strip("<>").split()[-1]


def inputs(types, random, *, edges):
    """`[operand, thread, byte]`. With `edges`, half of the values are among the hardest, or have random bits."""
    operands = random.integers(256, size=(max(len(types), 1), THREADS, SLOT), dtype=np.uint8)
    for octets, element in zip(operands, map(element_of, types)):
        if dtype := FLOATS.get(element):
            values, info = octets.view(dtype), ml_dtypes.finfo(dtype)
            hard = [0, 1, 0.5, 255.5, np.inf, np.nan, info.max, info.tiny, info.smallest_subnormal]
            hard, usual = (
                np.array([sign * float(each) for each in hard for sign in (1, -1)]),
                random.normal(0, 3, values.shape),
            )
        elif element in ("i16", "i32", "i64") and edges:
            values = octets.view(f"i{int(element[1:]) // 8}")
            info = np.iinfo(values.dtype)
            hard, usual = np.array([0, 1, -1, 31, 32, 127, -128, 255, 256, info.max, info.min]), values >> info.bits - 9
        else:
            octets &= 0xFF if edges else 0xB7  # which leaves no NaN among narrow floats
            continue
        kinds = random.integers(4, size=values.shape) if edges else np.zeros(values.shape)
        values[kinds < 2] = usual[kinds < 2].astype(values.dtype)
        values[kinds == 2] = random.choice(hard, values.shape)[kinds == 2].astype(values.dtype)
    return operands
