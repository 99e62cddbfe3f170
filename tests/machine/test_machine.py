import json
import re

import numpy as np
import pytest

import simgpu
from simgpu.machine.matrix import find_instruction, instructions_of
from simgpu.machine.targets import all_targets, find_target
from tests.support import SHARED, simgpu_command


@pytest.mark.parametrize(
    ("name", "chip"),
    [
        ("MI300X", "gfx942"),
        ("AMD Instinct MI355X", "gfx950"),
        ("gfx942:sramecc+:xnack-", "gfx942"),
        ("amdgcn-amd-amdhsa--gfx90a:xnack+", "gfx90a"),
        ("cdna3", "gfx942"),
        ("RDNA 4", "gfx1201"),
        ("RX 7900 XTX", "gfx1100"),
        ("Radeon AI PRO R9700", "gfx1201"),
        ("strix-halo", "gfx1151"),
    ],
)
def test_targets_answer_to_their_names(name, chip):
    assert find_target(name).name == chip


@pytest.mark.parametrize(("name", "advice"), [("mi300", "did you mean mi300"), ("gfx1250", "models gfx908, gfx90a")])
def test_an_unknown_target_gets_advice(name, advice):
    with pytest.raises(simgpu.InputError, match=advice):
        find_target(name)


def test_a_refusal_says_who_has_the_feature():
    find_target("gfx950").require("permlane16_swap")
    with pytest.raises(simgpu.InputError, match="gfx942 does not have that; gfx950 does"):
        find_target("gfx942").require("permlane16_swap", "that")


@pytest.mark.parametrize(
    ("chip", "immediate", "counts"),
    [
        ("gfx942", -7937, {"lgkmcnt": 0}),
        ("gfx942", 0x4F71, {"vmcnt": 17}),
        ("gfx1100", 0xFC07, {"lgkmcnt": 0}),
        ("gfx1100", 0x03F7, {"vmcnt": 0}),
    ],
)
def test_wait_counts(chip, immediate, counts):
    assert find_target(chip).wait_counts(immediate) == counts


@pytest.mark.parametrize("target", all_targets(), ids=str)
def test_every_lane_is_in_one_lds_phase_that_fills_the_banks(target):
    for size in (4, 8, 16):
        phases = target.lds_phases(size, 64)
        assert sorted(lane for phase in phases for lane in phase) == list(range(64))
        assert {len(phase) * size for phase in phases} == {4 * target.lds_banks}


@pytest.mark.parametrize("target", [each for each in all_targets() if each.measured], ids=str)
def test_layouts_hold_each_element_equally_often(target):
    for each in instructions_of(target):
        assert find_instruction(each.iree_name or each.mnemonic, target) == each
        for wave in target.wave_sizes:
            for operand, shape in zip("ABD", [(each.m, each.k), (each.k, each.n), (each.m, each.n)]):
                coords = each.layout(operand, wave).coords.reshape(-1, 3)
                counts = np.zeros((each.blocks, *shape), int)
                np.add.at(counts, tuple(coords[coords[:, 0] >= 0].T), 1)
                assert (counts == (wave // 16 if target.major == 11 and operand != "D" else 1)).all()


def test_an_f8f6f4_operand_lies_by_its_width():
    def k_of_lane_16(dtype):
        return simgpu.layout("v_mfma_f32_16x16x128_f8f6f4", "A", target="gfx950", dtype=dtype).coords[16, :, 2].tolist()

    assert k_of_lane_16("fp4") == list(range(32, 64))
    assert k_of_lane_16("float8_e5m2") == [*range(16, 32), *range(80, 96)]


@pytest.mark.conformance
def test_irees_targets_resolve_with_their_figures_and_intrinsics():
    text = (SHARED / "samples/iree-targets.txt").read_text()
    for name, chip in re.findall(r"--iree-hip-target=(\w+) .*prefix(?:es)?=(\w+)", text):
        assert find_target(name).name == chip.lower()
    for count, name, bandwidth, peaks in re.findall(r'wgp_count = (\d+), sku = "(\w+)", \w+ = (\S+)(.*)', text):
        sku = find_target(name).sku
        assert (sku.processors, sku.bandwidth) == (int(count), float(bandwidth))
        assert sku.tflops == pytest.approx({type: float(peak) for type, peak in re.findall(r"(\w+) = (\d\S+)", peaks)})
    for chip, names in re.findall(r"(GFX\w+)-SAME: (?:scaled_)?mma = (.*)", text):
        for name in re.findall(r"(?:MFMA|WMMA)\w+", names):
            assert find_instruction(name, find_target(chip)).iree_name == name


def test_targets_command():
    assert "mi300x" in simgpu_command("targets").out
    assert re.search(r"v_wmma_f32_16x16x16_f16 +rdna3 +assumed", simgpu_command("targets", "w7700").out)
    report = json.loads(simgpu_command("targets", "MI355X", "--json").out)
    assert (report["name"], report["lds_bytes"], report["skus"][0]["processors"]) == ("gfx950", 163840, 256)
    assert simgpu_command("targets", "h100").status == 2


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("v_mfma_f32_32x32x8_f16 --operand D", "12-15 | 32 33 34"),
        ("v_mfma_f32_16x16x16_f16 --element A[3,5]", "A[3, 5]: lane 19, slot 1, v0[31:16]"),
        ("WMMAR3_F32_16x16x16_F16 --operand b --element 5,3", "B[5, 3]: lanes 3, 19, slot 5, v2[31:16]"),
        ("v_mfma_f32_4x4x1_16b_f32 --lane 37", "D[2, 1] of block 9"),
        ("v_wmma_f16_16x16x16_f16 --target gfx1100 --lane 0", "unused"),
        ("v_mfma_f32_16x16x128_f8f6f4 --dtype fp6 --element A[0,5]", "v0[31:30]+v1[3:0]"),
        ("v_wmma_i32_16x16x16_iu4 --target gfx1100 --dtype int4 --element A[0,5]", "v0[23:20]"),
    ],
)
def test_layout_command(arguments, expected):
    assert expected in simgpu_command("layout", *arguments.split()).out


def test_layout_command_as_json():
    report = json.loads(simgpu_command("layout", "WMMAR4_F32_16x16x16_F16", "--wave", 64, "--json").out)
    assert report["operands"]["A"]["coords"][17][2] == [0, 1, 6]
    report = json.loads(simgpu_command("layout", "v_mfma_f64_4x4x4f64", "--element", "D[1,2,3]", "--json").out)
    assert report["operands"]["D"]["holders"] == [{"lane": 39, "slot": 0, "register": "v[0:1]"}]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("v_wmma_f32_16x16x16_f16", "give --target"),
        ("v_mfma_f32_16x16x16_f16 --wave 32", "waves of 64 lanes, not 32"),
        ("v_mfma_f32_16x16x16_f16 --element 16,0", "A is 16x16"),
        ("v_mfma_f32_16x16x16_f16 --element five", "takes ROW,COL"),
        ("v_mfma_f32_16x16x16_f16 --lane 64", "no lane 64"),
        ("v_mfma_f32_16x16x16_f16 --operand E", "has the operands A, B, C, D"),
        ("v_mfma_f32_16x16x16_f16 --dtype fp4", "takes f16, not f4E2M1FN"),
    ],
)
def test_layout_command_names_mistakes(arguments, message):
    outcome = simgpu_command("layout", *arguments.split())
    assert outcome.status == 2 and message in outcome.err
