"""The decoder and the printer, against LLVM's own disassembler and against its recorded encodings."""

import gzip
import json
import random
import re
import shutil

import numpy as np
import pytest

from simgpu.errors import InputError
from simgpu.frontends.amdgcn.binary.boundaries import line_starts
from simgpu.frontends.amdgcn.decoder import decode
from simgpu.frontends.amdgcn.instruction import Constant, Immediate, Register
from simgpu.machine.encodings import encodings_of
from simgpu.machine.targets import all_targets, find_target
from tests.amdgcn.words import all_forms, ours, random_code
from tests.support import SHARED
from tools.encodings.llvm import ASSEMBLER, Llvm

TARGETS = ["gfx908", "gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201"]
needs_llvm = pytest.mark.skipif(not shutil.which(ASSEMBLER), reason="needs llvm-22")

# LLVM loses bits of these: a DPP control beside op_sel, and the AGPR bit of two atomics that return.
MISREAD_BY_LLVM = re.compile(r"v_(fma_mix|cvt_pk_[bf][fp]8).*quad_perm|global_atomic_(add_f32|pk_add_f16) a")
# It assembles a compare into SCC. And it splits a scaled MFMA in two unless it takes all the operands, scales in VGPRs.
MEANINGLESS = re.compile(r"src_\w+ as its sdst|^v_mfma_scale")


def decoded(code, target="gfx942", wave=None):
    chip = find_target(target)
    return decode(bytes.fromhex(code), chip, chip.wave_size(wave))


@pytest.mark.conformance
@pytest.mark.parametrize("name", TARGETS)
def test_every_recorded_encoding_prints_as_llvm_does(name):
    witness = json.loads(gzip.decompress((SHARED / f"conformance/machine-code/encodings-{name}.json.gz").read_bytes()))
    rows = [row for opcode in witness["opcodes"] for row in opcode["rows"]] + witness["corpus"] + witness["spellings"]
    target = find_target(name)
    assert len(rows) > 5000
    for code, text, *_ in rows:
        assert ours(bytes.fromhex(code), target, target.default_wave) == (text, len(code) // 2)


@needs_llvm
@pytest.mark.parametrize("name", [*TARGETS, "gfx1102", "gfx1151", "gfx1200"])
def test_random_words_of_every_form_print_as_llvm_does(name):
    target, chance = find_target(name), random.Random(0)
    oracles = {wave: Llvm(name, wave) for wave in target.wave_sizes}
    refused = {wave: {} for wave in oracles}

    def compare(form):
        wave = 32 if form.family == "VOPD" else chance.choice(target.wave_sizes)
        code = random_code(form, target, chance)
        expected, (text, size) = oracles[wave].disassemble(code), ours(code, target, wave)
        if not expected or MISREAD_BY_LLVM.match(text) or (size, expected[1]) == (16, 8):
            return False
        if not size:
            refused[wave] |= {} if MEANINGLESS.search(text) else {expected[0]: text}
            return False
        assert (text, size) == expected, code.hex()
        return True

    forms = [form for form in all_forms(target) if form.format.operands]
    for form in forms + [form for form in forms if any(slot.accepts == "n" for slot in form.slots)] * 10:
        assert any(compare(form) for _ in range(100)), form.mnemonic
    # LLVM also prints registers that the target lacks, such as v[255:256]. It does not assemble those.
    for wave, causes in refused.items():
        results = oracles[wave].assemble(list(causes))
        assert [item for item, result in zip(causes.items(), results) if not isinstance(result, str)] == []


@needs_llvm
@pytest.mark.parametrize("name", ["gfx908", "gfx90a", "gfx1100", "gfx1201"])
def test_graphics_instructions_have_their_name_and_size(name):
    target, oracle, chance, seen = find_target(name), Llvm(name), random.Random(0), set()
    for format in encodings_of(target).formats.values():
        for _ in range(0 if format.operands else 2000):
            bits = chance.getrandbits(128) & chance.getrandbits(128) & chance.getrandbits(128)
            word = format.opcode.put(bits & ~format.mask | format.patterns[0], chance.getrandbits(8))
            if expected := oracle.disassemble(code := word.to_bytes(16, "little")):
                assert ours(code, target, 64) == (expected[0].split()[0], expected[1])
                assert decode(code, target, 64).is_graphics
                seen.add(expected[0].split()[0])
    assert "image_load" in seen


@pytest.mark.parametrize("name", TARGETS)
def test_sizes_alone_find_the_instructions_that_decoding_does(name):
    target, chance, codes = find_target(name), random.Random(1), []
    for form in chance.sample(all_forms(target), 1200):
        code = random_code(form, target, chance)
        if size := ours(code, target, target.default_wave)[1]:
            codes.append(code[:size])
    starts = line_starts(np.frombuffer(b"".join(codes), "<u4"), np.array([0]), encodings_of(target))
    assert starts.tolist() == np.cumsum([0] + [len(code) // 4 for code in codes[:-1]]).tolist()


def test_every_target_has_encodings():
    assert all("s_endpgm" in encodings_of(target).mnemonics for target in all_targets())


def test_a_record_holds_typed_operands_and_all_modifiers():
    add = decoded("008101d101e50120")  # v_add_f32_e64 v0, -|v1|, 1.0 clamp
    assert (add.mnemonic, add.family, add.size, add.modifiers) == ("v_add_f32", "VOP3", 8, {"clamp": 1, "omod": 0})
    assert add.operands == (
        Register(role="vdst", type="f32", file="v", number=0),
        Register(role="src0", type="f32", file="v", number=1, abs=True, neg=True),
        Constant(role="src1", type="f32", bits=0x3F80_0000),
    )


@pytest.mark.parametrize(
    ("code", "bits"),
    [
        ("f202003e", 0x3C00),  # v_add_f16 v0, 1.0, v1
        ("f202004c", 0x3F80_0000),  # v_add_u16 v0, 1.0, v1
        ("00408fd3f2020218", 0x3C00),  # v_pk_add_f16 v0, 1.0, v1
        ("81020002", 1),  # v_add_f32 v0, 1, v1
        ("c10180be", 2**64 - 1),  # s_mov_b64 s[0:1], -1
        ("f20180be", 0x3FF0 << 48),  # s_mov_b64 s[0:1], 1.0
        ("ff0180be00000080", 0x8000_0000),  # s_mov_b64 s[0:1], 0x80000000
        ("ff81809000000080", 0xFFFF_FFFF_8000_0000),  # s_ashr_i64 s[0:1], 0x80000000, 1
        ("ff64007e0000f83f", 0x3FF8 << 48),  # v_fract_f64 v[0:1], 1.5
        ("f864007e", 0x3FC4_5F30_6DC9_C882),  # v_fract_f64 v[0:1], 1 / (2 pi)
    ],
)
def test_a_constant_has_the_bits_that_its_operand_reads(code, bits):
    assert decoded(code).operand("src0").bits == bits


def test_a_16_bit_float_constant_is_a_half_where_llvm_lets_it_be_anything():
    assert decoded("f26b80be", "gfx1201").operand("src0").bits == 0x3C00  # s_ceil_f16 s0, 1.0
    assert decoded("004042cc0821ca1b", "gfx1100").operand("src2").bits == 0x3C00  # v_wmma_f16_16x16x16_f16 ..., 1.0


def test_rdna_repeats_the_inline_constant_of_v_pk_fmac_f16():
    assert [decoded("f2945178", name).operand("src0").bits for name in ("gfx942", "gfx1100")] == [0x3C00, 0x3C00_3C00]


def test_halves_masks_and_branches():
    assert [each.half for each in decoded("f2020165", "gfx1100").operands] == [1, 0, 1]  # v0.h, 1.0, v1.h
    assert [decoded("0103847c", "gfx1100", wave).operand("sdst").count for wave in (32, 64)] == [1, 2]
    branch = decoded("fdff82bf")  # s_branch -3
    assert branch.operands == (Immediate(role="simm16", type="branch", value=0xFFFD),)
    assert branch.branch_target(0x100) == 0xF8


def test_unused_fields_are_ignored():
    assert decoded("000003d501050202", "gfx1100") == decoded("000003d501050200", "gfx1100")


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("ffffffff", "0xffffffff starts no instruction of gfx942"),
        ("ff02007e", "ends in the middle of v_mov_b32"),
        ("0164fe7f", r"v_fract_f64 cannot have v\[255:256\] as its vdst"),
        ("010180be", r"s_mov_b64 cannot have s\[1:2\] as its src0"),
        ("f902007e01070600", "v_mov_b32 has no dst_sel 7"),
        ("fa02007e010001ff", "v_mov_b32 has no dpp_ctrl 256"),
    ],
)
def test_what_is_no_instruction_is_refused_with_its_cause(code, cause):
    with pytest.raises(InputError, match=cause):
        decoded(code)
