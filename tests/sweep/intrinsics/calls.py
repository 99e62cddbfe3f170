"""How to call each intrinsic. One that is not named here gets its usual types, random operands and immediates of 0."""

import re
from typing import NamedTuple

from simgpu.machine.matrix import find_instruction


class Call(NamedTuple):
    """`kernels` defines the values that these name. A `_` is a usual argument, and so is any that is left out."""

    arguments: str = ""
    types: str = ""  # of its overloads, with `;` between them. `mask` has a bit for each lane
    before: str = ""  # instructions
    after: str = ""  # likewise. They make the i32 %result of %call
    partial: bool = False  # only some lanes call it
    on: str = ""  # a pattern for the names and wave sizes, such as `gfx1201/64`, of the only targets to try


def each_type(types, arguments=""):
    return [Call(arguments, each) for each in types.split(",")]


def selecting(*arguments):
    return [Call(each) for each in arguments]


def loading(offset):
    return Call(after=f"%at = getelementptr i8, ptr addrspace(4) %call, i32 {offset}\n"
                "%result = load i32, ptr addrspace(4) %at")  # fmt: skip


def advancing(clock, message=""):
    """IR and machine code take different numbers of steps, so only the order of two readings can agree."""
    after = f"""%later = call i64 @llvm.amdgcn.{clock}({"i32 " * bool(message)}{message})
        %in_order = icmp ule i64 %call, %later
        %result = zext i1 %in_order to i32"""
    return Call(message, "i64" * bool(message), after=after)


FLOATS, LDS, GLOBAL = "float,half,double", "ptr addrspace(3)", "ptr addrspace(1)"
SOME = [Call(), Call(partial=True)]
SCAN = """%own = call i32 @llvm.amdgcn.set.inactive.i32(i32 %any, i32 7)
    %left = call i32 @llvm.amdgcn.update.dpp.i32(i32 1, i32 %own, i32 273, i32 15, i32 15, i1 false)
    %sum = add i32 %own, %left
    %last = call i32 @llvm.amdgcn.readlane.i32(i32 %sum, i32 29)
    %scan = xor i32 %sum, %last"""
SIGNAL, WAIT = "call void @llvm.amdgcn.s.barrier.signal(i32 -1)", "call void @llvm.amdgcn.s.barrier.wait(i16 -1)"

# The first pattern that matches the whole name counts.
CALLS = {
    r"rcp|rsq|sqrt|fract|frexp\.mant|div\.fixup|class": each_type(FLOATS),
    r"sin|cos|log|exp2|fmed3|fmad\.ftz": each_type("float,half"),
    r"div\.fmas|rsq\.clamp": each_type("float,double"),
    r"div\.scale": each_type("float,double", "_, _, true") + each_type("float,double", "_, _, false"),
    r"frexp\.exp": each_type("i32;float,i32;double,i16;half"),
    r"trig\.preop": [Call("_, %small", "double")],
    r"mul\.[iu]24": each_type("i32"),
    r"bitop3": each_type("i32,i16", "_, _, _, 202") + selecting("_, _, _, 105"),
    r"s\.(wqm|quadmask)": each_type("i32,i64", "%same"),
    r"s\.bitreplicate": selecting("%same"),
    r"icmp": [Call("_, _, 40", "mask;i32", partial=True)],
    r"fcmp": [Call(f"_, _, {predicate}", "mask;float", partial=True) for predicate in (5, 8, 12)],
    r"ballot": [Call(types="mask", partial=True)],
    r"inverse\.ballot": each_type("mask", "%same"),
    r"readfirstlane|ds\.permute": SOME,
    r"readlane": selecting("_, 21"),
    r"writelane": selecting("%same, 5"),
    r"update\.dpp": selecting("_, _, 275, 13, 7, false", "_, _, 27, 15, 15, true"),
    r"mov\.dpp": selecting("_, 321, 15, 15, true"),
    r"mov\.dpp8": selecting("_, 342391"),
    r"ds\.swizzle": selecting("_, 4127"),
    r"permlanex?16": selecting("_, _, %same, %same"),
    r"wave\.shuffle": each_type("i32,float"),
    r"wave\.reduce\.f(add|sub)": [Call("%whole"), Call("%whole", partial=True)],
    r"wave\.reduce\.f\w+": [Call("%number"), Call("%number", partial=True)],
    r"wave\.reduce\..*": [*SOME, Call(types="i64")],
    r"(strict\.)?wwm": [Call("%scan", before=SCAN), Call("%scan", before=SCAN, partial=True)],
    r"set\.inactive": [Call("_, 3", after="%result = call i32 @llvm.amdgcn.strict.wwm.i32(i32 %call)", partial=True)],
    r"dead": [Call(after="%result = select i1 true, i32 %any, i32 %call")],
    r"[su]dot\d|fdot2|fdot2\.f32\.bf16": selecting("", "_, _, _, true"),
    r"sudot\d": selecting("true", "false, _, true, _, _, true"),
    r"cvt\.f32\.\w+8": selecting("_, 0", "_, 3"),
    r"cvt\.pk\.f32\.\w+8": selecting("_, false", "_, true"),
    r"cvt\.pk\.\w+8\.f32|cvt\.sr\.b?f16\.f32": selecting("", "_, _, _, true"),
    r"cvt\.sr\.\w+8\.f32": selecting("", "_, _, _, 2"),
    # LLVM 22 forgets the old word of these, and leaves whatever the register held.
    r"cvt\.scalef32\.sr\.pk\.fp4\..*": [Call("_, _, _, _, 1", after="%result = and i32 %call, 65280", on="gfx950")],
    r"cvt\.scalef32\..*": [Call(on="gfx950")],  # it also compiles them for earlier chips, which lack them
    r"make\.buffer\.rsrc": [
        Call(
            "%memory, 0, 1000, 822243328",
            f"ptr addrspace(8);{GLOBAL}",
            after="%result = call i32 @llvm.amdgcn.raw.ptr.buffer.load.i32(ptr addrspace(8) %call, i32 %offset, "
            "i32 0, i32 0)",
        )
    ],
    r".*buffer\.load\.lds": selecting("_, %wave_lds, 4"),
    r"(global\.load|load\.to)\.lds": selecting("_, %wave_lds, 4, 8"),
    r".*\.tbuffer\.\w+": each_type("<2 x float>"),
    r".*\.buffer\.\w+\.format": each_type("<2 x float>"),
    r"s\.buffer\.load": each_type("i32,<4 x float>", "_, %same_offset") + each_type("<2 x i32>", "_, %offset"),
    r"s\.buffer\.prefetch\.data": selecting("_, 0, 1"),
    r"s\.prefetch\.data": [Call("%memory, 1")],
    r".*\.buffer\.(load|store)": each_type("<4 x i32>,half"),
    r".*\.buffer\.atomic\.fadd": each_type("float,<2 x half>,double"),
    r".*\.buffer\.atomic\.f(min|max)": each_type("float,double"),
    r".*\.buffer\.atomic\.(add|umin|cmpswap)": each_type("i32,i64"),
    r"global\.atomic\.f.*": each_type(f"float;{GLOBAL};float"),
    r"flat\.atomic\.f.*": each_type("float;ptr;float"),
    # LLVM 22 puts the address in M0 on gfx12 too, where AMD's pseudocode does not read it.
    r"ds\.(append|consume)": [Call("%wave_lds", LDS, partial=True, on="gfx(9|11)"), Call("@lds", LDS, on="gfx12")],
    r"ds\.read\.tr(4|8)\.b64": each_type("<2 x i32>"),
    r"ds\.read\.tr6\.b96": each_type("<3 x i32>"),
    r"ds\.read\.tr16\.b64": each_type("<4 x half>"),
    r"global\.load\.tr\.b64": [Call(types="<2 x i32>", on="/32"), Call(types="i32", on="/64")],
    r"global\.load\.tr\.b128": [Call(types="<8 x half>", on="/32"), Call(types="<4 x i16>", on="/64")],
    r"ds\.ordered\.\w+": selecting("null, _, 0, 0, false, 16777216, true, true", "null, _, 0, 0, false, 0, true, true"),
    r"addrspacecast\.nonnull": [Call(types=f"ptr;{LDS}", after="%result = load i32, ptr %call")],
    r"is\.(shared|private)": selecting("%flat", "%flat_lds"),
    r"groupstaticsize": [Call(before="%unused = load volatile i32, ptr addrspace(3) %lds")],
    r"(dispatch|implicitarg)\.ptr": [loading(12)],
    r"queue\.ptr": [loading(0)],
    r"kernarg\.segment\.ptr": [loading(24), loading(8)],
    r"s\.getreg": selecting("18433"),  # the first ten bits of MODE
    r"s\.setreg": [
        Call(
            f"2049, {mode}",
            after='%sum = call float @llvm.experimental.constrained.fmul.f32(float %number, float %number, metadata '
            '!"round.dynamic", metadata !"fpexcept.strict")\ncall void @llvm.amdgcn.s.setreg(i32 2049, i32 0)\n'
            "%result = bitcast float %sum to i32",
        )
        for mode in (1, 2, 3)
    ],
    r"s\.memtime": [advancing("s.memtime")],
    r"s\.memrealtime": [advancing("s.memrealtime")],
    r"s\.barrier\.signal": [Call("-1", after=f"{WAIT}\n%result = add i32 %any, 0")],
    r"s\.barrier\.signal\.isfirst|s\.get\.barrier\.state": selecting("-1"),
    r"s\.barrier\.wait": [Call("-1", before=SIGNAL)],
    r"s\.sleep\.var|s\.ttracedata": selecting("%same"),
    r"s\.sendmsg(halt)?": selecting("1, 0"),
    r"s\.sendmsg\.rtn": [advancing("s.sendmsg.rtn.i64", "131")],
    r"endpgm": [Call(partial=True)],
    r"smfmac\..*": selecting("", "_, _, _, _, 0, 1", "_, _, _, _, 1, 1"),
}  # fmt: skip


def calls_of(name, target, wave):
    if name.startswith("swmmac"):
        return _sparse_wmmas(find_instruction(name, target), wave)
    calls = next((calls for pattern, calls in CALLS.items() if re.fullmatch(pattern, name)), [Call()])
    return [call for call in calls if re.search(call.on, f"{target}/{wave}")]


def _sparse_wmmas(instruction, wave):
    spelled = {"f16": "half", "f32": "float"}
    registers = (instruction.registers(name, wave) for name in "CAB")
    types = [f"<{count} x {spelled.get(each, each)}>" if count > 1 else each for count, each in registers]
    types = ";".join([*types, f"i{2 * instruction.layout('index', wave).slot_count}"])
    arguments = ["true, _, false", "false, _, true, _, _, _, true"] if instruction.c == "i32" else [""]
    return [Call(each, types) for each in arguments]
