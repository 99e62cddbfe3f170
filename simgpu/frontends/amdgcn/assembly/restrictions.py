"""What an encoding has room for, but the hardware cannot do. LLVM refuses these too."""

from simgpu.frontends.amdgcn.assembly.encoder import Encoder
from simgpu.machine.encodings import Form
from simgpu.machine.formats import instruction_sets

_WIDE_SHIFTS = ("v_lshlrev_b64", "v_lshrrev_b64", "v_ashrrev_i64")
_READ_VCC = ("v_div_fmas", "v_dual_cndmask")  # though their text does not show it
_BANKS = 4  # of VGPRs


def check_restrictions(encoder: Encoder, form: Form) -> None:
    encoder.progress += 2
    if form.family.startswith("VOP") and not form.mnemonic.startswith("v_writelane"):
        _check_constant_bus(encoder, form)
    if form.family == "VOPD":
        _check_banks(encoder)
    elif form.format.extension.startswith("dpp") and encoder.target.name in instruction_sets()["gfx1100"]["targets"]:
        _check_dpp(encoder, form)
    elif "offset" in form.format.modifiers:
        _check_offset(encoder, form)


def _check_offset(encoder: Encoder, form: Form) -> None:
    """Some instructions share a signed field, but only add to their base."""
    field = form.format.modifiers["offset"]
    is_unsigned = "buffer_" in form.mnemonic if field.signed else form.family == "FLAT"
    if is_unsigned and not 0 <= (offset := field.get(encoder.word)) < 1 << field.width - 1:
        raise encoder.mismatch(f"cannot have offset:{offset}, since it has {field.width - 1} bits, unsigned")


def _check_dpp(encoder: Encoder, form: Form) -> None:
    vgprs = {slot.role for _, slot, registers in encoder.placed if registers.file == "v"}
    if "src1" not in vgprs and any(slot.role == "src1" for slot in form.slots):
        raise encoder.mismatch(f"takes only a VGPR as its src1 with DPP, on {encoder.target}")


def _check_constant_bus(encoder: Encoder, form: Form) -> None:
    scalars = {
        (registers.file, registers.number)
        for _, slot, registers in encoder.placed
        if slot.role.startswith("src") and registers.file not in ("v", "a", "null", "lds_direct")
    }
    if any(each.mnemonic.startswith(_READ_VCC) for each, _, _ in encoder.placed) or any(
        (slot.role, slot.place) == ("src2", "vcc") for slot in form.slots
    ):
        scalars.add(("vcc", 0))
    count = len(scalars) + (encoder.literal is not None)
    limit = 1 if encoder.target.major == 9 or form.mnemonic in _WIDE_SHIFTS else 2
    if count > limit:
        raise encoder.mismatch(
            f"reads {count} SGPRs or literals, and the constant bus of {encoder.target} takes {limit}"
        )


def _check_banks(encoder: Encoder) -> None:
    """From gfx12 on, one read can serve both halves, and the second of two moves reads through another port."""
    is_newer = encoder.target.major >= 12
    if is_newer and all(form.mnemonic == "v_dual_mov_b32" for form, _, _ in encoder.placed):
        return
    for role in ("src0", "src1"):
        match [each.number for _, slot, each in encoder.placed if slot.role == role and each.file == "v"]:
            case [x, y] if x % _BANKS == y % _BANKS and not (is_newer and x == y):
                raise encoder.mismatch(f"and its partner cannot have v{x} and v{y} as {role}: they share a bank")
