"""Instructions as LLVM prints them."""

from collections.abc import Iterator

from simgpu.frontends.amdgcn.constants import WIDE, float_bits, inline_constants, inline_floats, inline_integer
from simgpu.frontends.amdgcn.immediates import immediate_text
from simgpu.frontends.amdgcn.instruction import Constant, Immediate, Instruction, Operand, Register
from simgpu.frontends.amdgcn.modifiers import modifier_text
from simgpu.frontends.amdgcn.shapes import is_mixed
from simgpu.machine.encodings import Form, Slot, encodings_of
from simgpu.machine.targets import Target

_NUMBERED = ("v", "a", "s", "ttmp")
_PAIRS = ("vcc", "exec", "flat_scratch", "xnack_mask")


def text_of(instruction: Instruction, target: Target) -> str:
    """An image or export instruction, and most that interpolate, get their name alone."""
    form = _form_of(instruction, target)
    operands = dict(_operands(instruction, form, target))
    modifiers = {each.name: modifier_text(each, instruction, target) for each in form.modifiers}
    if instruction.family == "SMEM" and "offset" in modifiers:
        operands, modifiers["offset"] = _with_scalar_offset(operands, instruction, target)
    text = " ".join(filter(None, (form.mnemonic + form.suffix, ", ".join(operands.values()), *modifiers.values())))
    return f"{text} :: {text_of(instruction.second, target)}" if instruction.second else text


def register_name(register: Register) -> str:
    file, number, count = register.file, register.number, register.count
    if file in _NUMBERED:
        return f"{file}{number}" if count == 1 else f"{file}[{number}:{number + count - 1}]"
    if file in _PAIRS:
        return file if count > 1 and not number else f"{file}_{('lo', 'hi')[number]}"
    return file if file in ("m0", "null") else f"src_{file}"


def _form_of(instruction: Instruction, target: Target) -> Form:
    key = instruction.family, instruction.extension
    forms = reversed(encodings_of(target).forms(instruction.mnemonic))
    return next(
        form for form in forms if (form.family, form.format.extension) == key and form.format.size <= instruction.size
    )


def _operands(instruction: Instruction, form: Form, target: Target) -> Iterator[tuple[str, str]]:
    for slot in form.slots:
        operand = instruction.operand(slot.role)
        if isinstance(operand, Immediate):
            yield slot.role, immediate_text(operand, target)
        elif isinstance(operand, Constant):
            yield slot.role, _modified(operand, _constant(operand, slot, form, target))
        elif isinstance(operand, Register):
            half = (".l", ".h")[operand.half or 0] if "true16" in slot.flags and operand.file == "v" else ""
            yield slot.role, _modified(operand, register_name(operand) + half)
        elif slot.role in ("vaddr", "saddr"):
            yield slot.role, "off"


def _with_scalar_offset(
    operands: dict[str, str], instruction: Instruction, target: Target
) -> tuple[dict[str, str], str]:
    """SMEM's offset is written as an operand unless an SGPR has that place. Returns the operands, and the modifier."""
    offset = instruction.modifiers["offset"]
    if "prefetch" in instruction.mnemonic:
        texts = {"offset": f"{offset:#x}", "soffset": "null"} | operands
        return {role: texts[role] for role in ("sbase", "offset", "soffset", "sdata") if role in texts}, ""
    if "soffset" not in operands:
        return operands | {"offset": "null" if target.major == 11 and not offset else f"{offset:#x}"}, ""
    return operands, f"offset:{offset:#x}" if offset or target.major > 11 or instruction.modifier("imm") else ""


def _modified(operand: Operand, text: str) -> str:
    if operand.sext:
        return f"sext({text})"
    if operand.abs:
        return f"{'-' * operand.neg}|{text}|"
    if operand.neg:
        return f"-{text}" if text[0].isalpha() else f"neg({text})"
    return text


def _constant(constant: Constant, slot: Slot, form: Form, target: Target) -> str:
    """`lit(...)` marks a literal that could have been inline."""
    type = type_to_llvm(slot.element or constant.type, form, target)
    code = _inline_code(constant.bits, slot.element or constant.type)
    if code and (not constant.literal or type == "f64" or form.family == "SOPK"):
        if code not in inline_floats():
            return str(inline_integer(code))
        value = inline_floats()[code]
        return f"{float_bits(value, 'f16'):#x}" if type == "b16" else str(value)[: None if type in WIDE else 10]
    literal = constant.bits >> 32 if type == "f64" else constant.bits & 0xFFFF_FFFF
    if slot.place == "literal" or type == "f64":
        return f"{literal:#x}"
    low = literal & 0xFFFF
    readings = (low, low | 0xFFFF_0000) if type in ("f16", "bf16") else (literal,)
    if any(_inline_code(bits, type) for bits in readings):
        return f"lit({literal:#x})"
    return f"{low if type in ('b16', 'f16') else literal:#x}"


def type_to_llvm(type: str, form: Form, target: Target) -> str:
    """It prints a few operands' constants as another type's than the hardware reads."""
    if is_mixed(form.mnemonic):
        return "f16"
    if target.major == 11 and form.mnemonic.startswith("v_wmma"):
        return "b64"
    return {"SOPC": "b16", "SOP1": "b32"}.get(form.family, type) if type == "f16" else type


def _inline_code(bits: int, type: str) -> int | None:
    return next((code for code, each in inline_constants(type).items() if each == bits), None)
