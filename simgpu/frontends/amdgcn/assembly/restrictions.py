"""What an encoding has room for, but the hardware cannot do. LLVM refuses these too."""

from simgpu.frontends.amdgcn.assembly.encoder import Encoder
from simgpu.machine.encodings import Form

_WIDE_SHIFTS = ("v_lshlrev_b64", "v_lshrrev_b64", "v_ashrrev_i64")
_BANKS = 4  # of VGPRs


def check_restrictions(encoder: Encoder, form: Form) -> None:
    encoder.progress += 2
    if form.family.startswith("VOP") and not form.mnemonic.startswith("v_writelane"):
        _check_constant_bus(encoder, form)
    if form.family == "VOPD":
        _check_banks(encoder)


def _check_constant_bus(encoder: Encoder, form: Form) -> None:
    scalars = {
        (registers.file, registers.number)
        for _, slot, registers in encoder.placed
        if slot.role.startswith("src") and registers.file not in ("v", "a", "null", "lds_direct")
    }
    if form.mnemonic.startswith("v_div_fmas") or any(
        slot.role == "src2" and slot.place == "vcc" for slot in form.slots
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
