"""Every instruction in a kernel, and every modifier."""

import gzip
import json

import numpy as np
import pytest

import simgpu
from simgpu.machine.matrix import find_instruction, type_bits
from simgpu.machine.targets import find_target
from tests.matrix import oracle
from tests.matrix.cases import INSTRUCTIONS, bits, name_of
from tests.matrix.kernels import amdgpu, function, generic, launch, matrices, packed, to_registers, vector
from tests.support import SHARED, iree


def find(name, target):
    return find_instruction(name, find_target(target))


def registers_of(instruction, wave, operands):
    return [to_registers(instruction, name, wave, each) for name, each in zip(instruction.operands, operands)]


def mma(instruction, a, b, c, *scales, **options):
    options |= dict(zip(("a_scale", "b_scale"), scales))
    return simgpu.mma(instruction.mnemonic, a, b, c, target=instruction.target.name, **options)


def rocdl(instruction, wave, registers, *, suffix="", **modifiers):
    """The intrinsic with its modifiers among its operands, as LLVM has it, and the arguments that it takes."""
    carriers = [instruction.registers(name, wave) for name in instruction.operands]
    types = [vector(*carrier) for carrier in carriers]
    arguments = [
        packed(each, type_bits(instruction.type_of(name)), carrier.element)
        for name, each, carrier in zip("ABC", registers, carriers)
    ]
    if instruction.formats:
        order = "%0 %1 %2 cbsz blgp opselA %3 opselB %4" if instruction.scaled else "%0 %1 %2 cbsz blgp z z z z"
        modifiers |= {
            "cbsz": instruction.formats.index(instruction.a),
            "blgp": instruction.formats.index(instruction.b),
        }
        modifiers |= {"opselA": 1, "opselB": 3}
        arguments += [each.astype(np.uint32) << shift | 0xFF for each, shift in zip(registers[3:], (8, 24))]
    elif instruction.family == "mfma":
        order = "%0 %1 %2 cbsz abid blgp"
    else:
        order = {"i32": "signA %0 signB %1 %2 clamp", "f32": "%0 %1 %2"}.get(instruction.c, "%0 %1 %2 opsel")
        modifiers = {"signA": 1, "signB": 1} | modifiers
    type = "i32" if instruction.family == "mfma" else "i1"
    names = dict.fromkeys(name for name in order.split() if name[0] != "%")
    constants = "".join(f"%{name} = arith.constant {modifiers.get(name, 0)} : {type}\n" for name in names)
    operands = [(name, types[int(name[1])]) if name[0] == "%" else (f"%{name}", type) for name in order.split()]
    return generic(instruction.rocdl_name + suffix, types, operands=operands, constants=constants), arguments


@pytest.mark.parametrize("instruction", INSTRUCTIONS, ids=name_of)
def test_every_instruction_runs_as_amdgpu_and_as_rocdl(instruction):
    a, b, c, *scales = operands = matrices(instruction, waves=2)
    d = mma(instruction, *operands)
    wide = [each.astype(np.float64) for each in operands]
    if scales:
        wide[:2] = wide[0] * wide[3].repeat(32, -1), wide[1] * wide[4].repeat(32, -2)
    coarse = instruction.c in ("f16", "bf16") or instruction.a == "xf32" or instruction.arithmetic.fraction_bits < 24
    error = 0 if instruction.c == "i32" else 2.0 ** (-4 if instruction.c == "bf16" else -8 if coarse else -20)
    assert (abs(d - (wide[0] @ wide[1] + wide[2])) <= error * (abs(wide[0]) @ abs(wide[1]) + abs(wide[2]))).all()
    if instruction.c != "i32":
        row, column = [bits(x)[1, -1, 3] for x in (a, *scales[:1])], [bits(x)[1, -1, :, 2] for x in (b, *scales[1:])]
        expected = oracle.dot(instruction, row[0], column[0], bits(c)[1, -1, 3, 2], *row[1:], *column[1:])
        assert bits(d)[1, -1, 3, 2] == expected

    for wave in instruction.target.wave_sizes:
        registers, expected = registers_of(instruction, wave, operands), to_registers(instruction, "D", wave, d)
        for text, arguments in ((amdgpu(instruction, wave), registers), rocdl(instruction, wave, registers)):
            run, result = launch(text, instruction.target, wave, *arguments, check=False)
            np.testing.assert_array_equal(bits(result), expected)
            assert [each.level for each in run.fidelity] == [instruction.fidelity] * (instruction.fidelity != "exact")


@pytest.mark.parametrize("target", ["gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201"])
def test_mlir_lowers_each_instruction_to_the_intrinsic_and_types_that_isa_gives(target):
    chosen = [each for each in INSTRUCTIONS if each.target.name == target and not each.scaled]
    wave = find_target(target).default_wave
    texts = [amdgpu(each, wave).replace("@kernel", f"private @kernel{at}") for at, each in enumerate(chosen)]
    text = "\n".join(texts)
    lowered = iree(
        "iree-opt", f"--iree-gpu-test-target={target}", "--iree-convert-to-rocdl", "--mlir-print-op-generic", text=text
    ).stdout
    lines = [line for line in lowered.splitlines() if f'"rocdl.{chosen[0].family}' in line]
    for instruction, line in zip(chosen, lines, strict=True):
        types = ", ".join(vector(*instruction.registers(name)) for name in "ABC")
        assert f'"{instruction.rocdl_name}"' in line and f"({types}" in line


@pytest.mark.conformance
def test_modifiers_read_and_write_where_the_witnesses_say():
    with gzip.open(SHARED / "conformance/layouts/modifiers.json.gz") as file:
        records = json.load(file)
    for record in records:
        instruction, wave, operand = find(record["instruction"], record["target"]), record["wave"], record["operand"]
        modifiers, (lanes, slots) = record["modifiers"], np.moveaxis(record["reads"], -1, 0)
        operands = matrices(instruction)
        registers = registers_of(instruction, wave, operands)
        if "opsel" in modifiers:
            modifiers, registers[2] = {"opsel": int(modifiers["opsel"] > 0)}, np.zeros_like(registers[2])
            registers[2][lanes, slots] = bits(operands[2])[0]
        else:
            at = "AB".index(operand)
            operands[at] = registers[at][None, lanes, slots].view(operands[at].dtype)
        text, arguments = rocdl(instruction, wave, registers, **modifiers)
        result, d = (
            bits(launch(text, instruction.target, wave, *arguments, check=False)[1]),
            mma(instruction, *operands),
        )
        if "opsel" in modifiers:
            np.testing.assert_array_equal(result[lanes, slots], bits(d)[0])
        else:
            np.testing.assert_array_equal(result, to_registers(instruction, "D", wave, d), str(record["modifiers"]))


def check_amdgpu(instruction, attributes, operands, expected):
    wave = instruction.target.default_wave
    registers = registers_of(instruction, wave, operands)
    _, result = launch(amdgpu(instruction, wave, attributes), instruction.target, wave, *registers)
    np.testing.assert_array_equal(bits(result), to_registers(instruction, "D", wave, expected))


def test_blocks_share_a_and_b():
    instruction = find("v_mfma_f32_16x16x4_4b_f16", "gfx942")
    a, b, c = operands = matrices(instruction)
    attributes = "cbsz = 1 : i32, abid = 1 : i32, blgp = #rocdl.mfma_perm_b<rotate_16_right>"
    check_amdgpu(instruction, attributes, operands, mma(instruction, a[:, [1, 1, 3, 3]], b[:, [1, 2, 3, 0]], c))


def test_f64_negates():
    instruction = find("v_mfma_f64_16x16x4_f64", "gfx942")
    a, b, c = operands = matrices(instruction)
    check_amdgpu(instruction, "negateA, negateC", operands, mma(instruction, -a, b, -c))
    check_amdgpu(instruction, "negateB", operands, mma(instruction, a, -b, c))


@pytest.mark.parametrize("target", ["gfx1100", "gfx1201"])
def test_signedness_and_clamp(target):
    instruction = find("v_wmma_i32_16x16x16_iu8", target)
    a, b, c = matrices(instruction)
    c[:] = 2**31 - 1000
    check_amdgpu(instruction, "unsignedA", [a, b, c], a.view(np.uint8).astype(np.int32) @ b + c)
    clamped = mma(instruction, a, b.view(np.uint8), c, clamp=True)
    assert clamped.min() > 0
    check_amdgpu(instruction, "unsignedB, clamp", [a, b, c], clamped)


@pytest.mark.parametrize("opsel", [0, 1])
def test_tied_forms_keep_the_other_half(opsel):
    instruction = find("v_wmma_f16_16x16x16_f16", "gfx1100")
    operands = matrices(instruction)
    registers = registers_of(instruction, 32, operands)
    expected = np.roll(to_registers(instruction, "D", 32, mma(instruction, *operands)), opsel, axis=1)
    registers[2] = np.roll(registers[2], opsel, axis=1)
    registers[2][:, 1 - opsel :: 2] = expected[:, 1 - opsel :: 2] = 0x1234
    text, arguments = rocdl(instruction, 32, registers, suffix=".tied", opsel=opsel)
    np.testing.assert_array_equal(bits(launch(text, "gfx1100", 32, *arguments)[1]), expected)


@pytest.mark.parametrize(
    ("name", "target", "a", "c", "expected"),
    [
        ("v_mfma_f32_16x16x16_f16", "gfx942", -np.inf, 0, np.finfo(np.float32).min),
        ("v_mfma_f32_16x16x16_f16", "gfx942", 1, np.nan, 8),  # the first of its two steps gives 0
        ("v_mfma_f32_16x16x16_f16", "gfx90a", np.inf, 0, np.inf),
        ("v_mfma_i32_16x16x32_i8", "gfx942", 1, 2**31 - 5, 2**31 - 1),
        ("v_wmma_f16_16x16x16_f16", "gfx1201", 60000, 0, 65504),
        ("v_wmma_f16_16x16x16_f16", "gfx1201", np.inf, 0, np.inf),
    ],
)
def test_fp16_overflow_mode(name, target, a, c, expected):
    instruction = find(name, target)
    wave, operands = instruction.target.default_wave, matrices(instruction)
    registers = registers_of(instruction, wave, map(np.full_like, operands, (a, 1, c)))
    sets_mode = """%field = arith.constant 1473 : i32
        %one = arith.constant 1 : i32
        "rocdl.s.setreg"(%field, %one) : (i32, i32) -> ()
        %d ="""
    run, result = launch(amdgpu(instruction, wave).replace("%d =", sets_mode), target, wave, *registers)
    assert (result == expected).all()
    assert ("amdgpu" in str(run.fidelity)) == (target != "gfx90a")


def test_a_scale_of_zero_at_run_time_is_the_least_scale():
    instruction = find("v_mfma_scale_f32_16x16x128_f8f6f4", "gfx950")
    a, b, c, a_scale, b_scale = matrices(instruction)
    bits(a_scale)[:], bits(b_scale)[:] = 0, 254
    check_amdgpu(instruction, "", [a, b, c, a_scale, b_scale], mma(instruction.without_scales(), a, b, c))
    bits(b_scale)[:] = 0
    check_amdgpu(instruction, "", [a, b, c * 0, a_scale, b_scale], np.zeros_like(c))


def test_unchecked_rdna3_results_use_the_copy_in_their_own_lanes():
    instruction = find("v_wmma_f32_16x16x16_f16", "gfx1100")
    lower, upper = matrices(instruction), matrices(instruction, seed=1)
    pairs = zip(registers_of(instruction, 32, lower), registers_of(instruction, 32, upper))
    registers = [np.concatenate([low[:16], high[16:]]) for low, high in pairs]
    low, high = (to_registers(instruction, "D", 32, mma(instruction, *each)) for each in (lower, upper))
    _, result = launch(amdgpu(instruction, 32), "gfx1100", 32, *registers, check=False)
    np.testing.assert_array_equal(bits(result), np.concatenate([low[:16], high[16:]]))


@pytest.mark.parametrize(
    ("name", "written_for", "run_on", "attributes", "message"),
    [
        ("v_mfma_f32_16x16x32_f16", "gfx950", "gfx942", "", "gfx942 does not have a 16x16x32 MFMA .*; gfx950 does"),
        ("v_mfma_f32_16x16x32_fp8_fp8", "gfx950", "gfx942", "", "f8E4M3FNUZ and f8E5M2FNUZ.*; gfx950 does"),
        ("v_wmma_f32_16x16x16_f16", "gfx1100", "gfx1201", "", "A of .* is vector<8xf16>, not vector<16xf16>"),
        ("v_mfma_f32_16x16x16_f16", "gfx942", "gfx942", "blgp = 1 : i32", "does not take blgp"),
        ("v_mfma_f32_16x16x16_f16", "gfx942", "gfx942", "cbsz = 1 : i32", "does not take cbsz"),
        ("v_mfma_f32_32x32x4_2b_f16", "gfx942", "gfx942", "cbsz = 2 : i32", "names no block"),
        ("v_mfma_f64_16x16x4f64", "gfx90a", "gfx90a", "negateA", "cannot negate"),
        ("v_wmma_f16_16x16x16_f16", "gfx1201", "gfx1201", "subwordOffset = 1 : i32", "does not take opsel"),
    ],
)
def test_what_a_target_lacks_is_refused_by_line(name, written_for, run_on, attributes, message):
    instruction = find(name, written_for)
    wave = instruction.target.default_wave
    registers = registers_of(instruction, wave, matrices(instruction))
    with pytest.raises(simgpu.InputError, match=message) as caught:
        launch(amdgpu(instruction, wave, attributes), run_on, wave, *registers)
    assert caught.value.line == 2


@pytest.mark.parametrize(("wave", "nibbles", "k"), [(32, 8, 16), (32, 16, 32), (64, 8, 32)])
def test_an_old_wmma_takes_its_k_from_its_operands(wave, nibbles, k):
    types = [f"vector<{nibbles}xi4>"] * 2 + [f"vector<{256 // wave}xi32>"]
    text = function(types, types[2], f"%d = amdgpu.wmma %0 * %1 + %2 : {', '.join(types)}")
    minus_ones, zeros = np.full((wave, nibbles), 15, np.uint8), np.zeros((wave, 256 // wave), np.int32)
    assert (launch(text, "gfx1201", wave, minus_ones, minus_ones, zeros)[1] == k).all()
