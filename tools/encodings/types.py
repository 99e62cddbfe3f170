"""Gives operands their roles and types. A source's type shows in which numbers LLVM makes inline constants of."""

import re
from collections import defaultdict

from tools.encodings.llvm import Llvm
from tools.encodings.probing import Opcode, Operand, tokens

# 1.0 in each width, and a 16-bit -1.
_CONSTANTS = {"f16": "0x3c00", "bf16": "0x3f80", "32": "0x3f800000", "64": "0x3ff0000000000000", "16": "0xffff"}
_CONSTANTS["splat"] = "0x3c003c00"  # in both halves
_NAMED_TYPE = re.compile(r"_(bf|fp|[fiub]|ubyte)(\d+)")


def assign_types(opcodes: list[Opcode], llvm: Llvm) -> None:
    for opcode in opcodes:
        _assign_roles(opcode)
    inline, flags = _inline_constants(opcodes, llvm), defaultdict(set)
    for opcode in opcodes:
        for operand in opcode.operands:
            flags[_plain(opcode), operand.role].update(operand.flags)
    for opcode in opcodes:
        name = _plain(opcode)
        negates = any("neg" in flags[name, operand.role] for operand in opcode.operands)
        for operand in opcode.operands:
            key = name, operand.role
            if not operand.type:
                _assign_type(opcode, operand, inline[key], "neg" in flags[key] if negates else None)
            bit = "3" if operand.field == "vdst" else operand.field[-1]
            selects = any(re.match(rf"op_sel\[[-\d]*{bit}", modifier) for modifier in opcode.modifiers)
            if opcode.format.family == "VOP3" and selects and operand.type in ("b16", "f16", "bf16"):
                operand.flags += ["half"] * ("true16" not in operand.flags)


def _plain(opcode: Opcode) -> str:
    return opcode.mnemonic.replace("v_dual_dot2acc", "v_dot2").replace("v_dual_", "v_")


def _is_alu(opcode: Opcode) -> bool:
    return opcode.format.family.startswith(("SOP", "VOP"))


def _assign_roles(opcode: Opcode) -> None:
    sources = 0
    for operand in opcode.operands:
        operand.role = operand.field
        if not _is_alu(opcode) or operand.field == "simm16":
            continue
        if operand.field in ("vdst", "sdst") or (operand.field == "vcc" and not sources):
            operand.role = "sdst" if operand.accepts.startswith("s") else "vdst"
        else:
            operand.role, sources = f"src{sources}", sources + 1


def _inline_constants(opcodes: list[Opcode], llvm: Llvm) -> dict[tuple[str, str], set[str]]:
    trials = []
    for opcode in opcodes:
        if _is_alu(opcode) and not opcode.format.extension and opcode.format.family != "VOPD":
            for operand in opcode.operands:
                if "c" in operand.accepts:
                    trials += [(opcode, operand, kind) for kind in _CONSTANTS]
    inline = defaultdict(set)
    lines = [_with(opcode, operand, _CONSTANTS[kind]) for opcode, operand, kind in trials]
    for (opcode, operand, kind), result in zip(trials, llvm.assemble(lines)):
        if not isinstance(result, str):
            code = opcode.format.operands[operand.field].get(int.from_bytes(result[1], "little"))
            if code == (193 if kind == "16" else 242):
                inline[opcode.mnemonic, operand.role].add(kind)
    return inline


def _with(opcode: Opcode, operand: Operand, constant: str) -> str:
    words = tokens(opcode.text)
    words[operand.position] = constant
    last = opcode.operands[-1].position
    return f"{words[0]} {', '.join(words[1 : last + 1])} {' '.join(words[last + 1 :])}"


def _assign_type(opcode: Opcode, operand: Operand, inline: set[str], negates: bool | None) -> None:
    name, bits = _plain(opcode), 32 * operand.count
    named = [(kind, int(width)) for kind, width in _NAMED_TYPE.findall(name)] or [("b", 32)]
    operand.type = f"b{bits}"
    takes_mask = operand.role == "src2" and re.match("v_(cndmask|addc|subb|.*_co_ci)", name)
    if name.startswith("v_") and operand.count == 2 and (operand.role == "sdst" or takes_mask):
        operand.type, operand.accepts = "mask", "s"
    elif re.match("v_(mfma|smfmac|wmma|swmmac)_(?!ld)", name) or operand.count > 2 or not _is_alu(opcode):
        if operand.count32 != operand.count:
            operand.type = f"b{32 * operand.count32}|b{bits}"
        if "c" in operand.accepts and _is_alu(opcode):
            kind, width = named[0]  # the result's, which gfx11's WMMA has though LLVM takes any 32-bit constant there
            operand.element = "b32" if width == 32 else f"{kind}{width}"
            operand.accepts = operand.accepts.replace("l", "")
    elif "splat" in inline and "f16" not in inline:
        operand.type, operand.element = "pk_f16", "splat_f16"
    elif operand.role.endswith("dst"):
        kind, width = named[0]
        letter = kind if kind in ("f", "bf") else "b"
        if name.startswith("v_pk_") or (re.search("pk|pack", name) and 2 * width == bits):
            operand.type = f"pk_{letter}{bits // 2}"
        elif "true16" in operand.flags or (width == 16 and not re.search("pk|sad|mix", name)):
            operand.type = f"{letter}16" if width == 16 else "b16"
        elif width == bits:
            operand.type = f"{letter}{bits}"
    elif re.match(r"v_dot\d_f32", name) and operand.role == "src2":
        operand.type = "f32"
    elif "scalef32" in name and operand.count == 1 and "pk32" in name:  # a seed, then a scale
        operand.type = "f32" if operand is opcode.operands[-1] else "b32"
    elif opcode.format.family == "SOP1" and name.endswith("_f16") and "_hi_" not in name:
        operand.type = "f16"  # as AMD specifies; LLVM has 32 bits
    else:
        operand.type = _source_type(name, operand, named, inline, negates)


def _source_type(
    name: str, operand: Operand, named: list[tuple[str, int]], inline: set[str], negates: bool | None
) -> str:
    bits, (kind, width) = 32 * operand.count, named[-1]
    letter = kind if kind in ("f", "bf") else "b"
    for half in ("f16", "bf16"):
        if half in inline:
            return half if "16" in inline else f"pk_{half}"
    if "16" in inline:
        return "b16"
    if name.startswith("v_pk_") or (bits == 64 and "32" in inline and "64" not in inline):
        return f"pk_{letter}{bits // 2}" if 2 * width == bits else f"pk_b{bits // 2}"
    if not inline and ("true16" in operand.flags or width == 16):  # no constant may stand here
        return f"pk_{letter}16" if "dot2" in name else f"{letter}16" if width == 16 else "b16"
    if (negates and f"f{bits}" in name) or (negates is None and (kind, width) == ("f", bits)):
        return f"f{bits}"
    return "i64" if bits == 64 and ("i", 64) in named else f"b{bits}"
