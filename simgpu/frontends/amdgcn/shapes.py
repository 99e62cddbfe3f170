"""How many registers an operand has, where that depends on the wave's size or on the rest of the instruction."""

from collections.abc import Mapping

from simgpu.machine.encodings import Form, Slot

BUFFER = ("MUBUF", "MTBUF")
FLAT = ("FLAT", "GLOBAL", "SCRATCH")

# The operand of an `f8f6f4` MFMA whose format each modifier gives; and a format's registers: fp8, bf8, fp6, bf6, fp4.
_FORMAT_OF = {"src0": "cbsz", "src1": "blgp"}
_FORMAT_TYPES = ("b256", "b256", "b192", "b192", "b128")


def operand_type(form: Form, slot: Slot, modifiers: Mapping[str, int], wave: int, *, has_saddr: bool) -> str | None:
    """None if the modifiers leave no place for the operand."""
    type, family, role = slot.type(wave), form.format.family, slot.role
    if family in BUFFER:
        if role == "vaddr":
            return (None, "b32", "b64")[modifiers["idxen"] + modifiers["offen"]]
        if role == "vdata":
            return None if modifiers.get("lds") else f"b{int(type[1:]) + 32 * modifiers.get('tfe', 0)}"
    elif family in FLAT:
        if role == "vdst":
            returns = modifiers.get("glc") or modifiers.get("sc0") or modifiers.get("th", 0) & 1
            return None if modifiers.get("lds") or ("_atomic_" in form.mnemonic and not returns) else type
        if role == "vaddr" and has_saddr:
            return None if family == "SCRATCH" and "enabled" not in slot.flags else "b32"
    elif form.mnemonic.endswith("f8f6f4") and role in _FORMAT_OF:
        chosen = modifiers[_FORMAT_OF[role]]
        return _FORMAT_TYPES[chosen] if chosen < len(_FORMAT_TYPES) else type
    elif is_mixed(form.mnemonic) and role.startswith("src"):
        return "f16" if modifiers["op_sel_hi"] >> int(role[3]) & 1 else "f32"
    return type


def is_mixed(mnemonic: str) -> bool:
    """Whether `op_sel_hi` says of each source if it is an f16 or an f32."""
    return mnemonic.startswith(("v_fma_mix", "v_mad_mix"))


def register_count(type: str, wave: int) -> int:
    if type == "mask":
        return wave // 32
    bits = int(type.lstrip("pk_bfi"))
    return max(1, bits * (2 if type.startswith("pk_") else 1) // 32)
