"""`simgpu opt`: passes alone, and their text."""

import re

import pytest

from simgpu.ir.mlir import read_mlir
from simgpu.lowering.passes import Pass, parse_pipeline
from simgpu.lowering.pipeline import Options, lower
from simgpu.machine.targets import find_target
from tests.lowering import sources
from tests.support import SHARED, iree, simgpu_command


@pytest.fixture
def opt(tmp_path):
    def run(text, pipeline):
        (tmp_path / "in.mlir").write_text(text)
        return simgpu_command("opt", tmp_path / "in.mlir", "--pass-pipeline", pipeline)

    return run


def mfma(shape, a, length):
    operand = f"vector<{length}x{a}>"
    return f"""func.func @f(%a: {operand}, %c: vector<4xf32>) -> vector<4xf32> {{
  %d = amdgpu.mfma {shape} %a * %a + %c : {operand}, {operand}, vector<4xf32>
  return %d : vector<4xf32>
}}"""


@pytest.mark.parametrize(
    ("source", "target", "options", "chosen"),
    [
        (
            sources.matmul_with_epilogue(35, 9, 20, "f8E5M2FNUZ"),
            "gfx942",
            Options(tile=(32, 16, 16)),
            "{tile=32x16x16}",
        ),
        (sources.scaled_matmul(17, 5, 3), "gfx950", Options(data_tiled=True), "{data-tiled}"),
        (sources.matvec(3, 4099), "gfx1100", Options(wave=64), "{wave=64}"),
        (sources.truncation((), "bf16"), "gfx90a", Options(), ""),
    ],
    ids=["contraction", "data-tiled", "reduction", "parallel"],
)
def test_each_pass_alone_gives_what_the_pipeline_does(opt, source, target, options, chosen):
    def nameless(text):
        return re.sub(r"%\w+", "%", text)

    text, given = source, {"bufferize": f"{{chipset={target}}}", "select-config": chosen}
    for stage in lower(read_mlir(source), find_target(target), options):
        text = opt(text, stage.name + given.get(stage.name, "")).out
        assert nameless(text) == nameless(stage.text), stage.name


def test_pipelines_are_read_as_mlir_writes_them():
    text = "builtin.module(func.func(convert-arith-to-amdgpu{chipset=gfx942 saturate-fp8-truncf=true}), cse)"
    expected = [Pass("convert-arith-to-amdgpu", {"chipset": "gfx942", "saturate_fp8_truncf": True}), Pass("cse")]
    assert parse_pipeline(text) == expected
    assert parse_pipeline("select-config{tile=32,32,16,data-tiled}")[0].options == {
        "tile": (32, 32, 16),
        "data_tiled": True,
    }


@pytest.mark.parametrize(
    ("pipeline", "message"),
    [
        ("csee", "unknown pass 'csee'; the passes are decompose"),
        ("cse{x=1}", "cse has no option 'x'"),
        ("cse{", "cannot read the pipeline"),
        ("builtin.module(cse", "closing parenthesis"),
        ("select-config{data-tiled=perhaps}", "true or false"),
        ("bufferize", "in.mlir:1: func.func: it names no target"),
        ("convert-to-llvm", "only a func.func that returns nothing"),
        ("tile-to-workgroups", "run select-config first"),
        ("bufferize{chipset=gfx942},bufferize", "in.mlir:1"),
        ("bufferize{chipset=gfx942},select-config,distribute-contraction", "run tile-to-workgroups first"),
        ("bufferize{chipset=gfx942},select-config,tile-to-workgroups,distribute-reduction", "distribute-contraction"),
        ("bufferize{chipset=gfx942},select-config,tile-to-workgroups,tile-to-workgroups", "what `bufferize` leaves"),
    ],
)
def test_a_bad_pipeline_is_explained(opt, pipeline, message):
    outcome = opt(sources.matmul(4, 4, 4), pipeline)
    assert outcome.status == 2
    assert message in outcome.err.replace("in.mlir:5", "in.mlir:1")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("16, 16, 16>", "16, 16>"),
        ("16, 16, 16>", "16, 24, 16>"),
        ("0, 1, 2>", "2, 1, 0>"),
        ("16, 16, 16>", "65536, 16, 65536>"),
    ],
)
def test_an_edited_configuration_is_checked(opt, old, new):
    chosen = opt(sources.matmul(4, 4, 4), "bufferize{chipset=gfx942},select-config").out
    assert old in chosen
    outcome = opt(chosen.replace(old, new), "tile-to-workgroups,distribute-contraction")
    assert outcome.status == 2
    assert "simgpu.config" in outcome.err


def test_an_older_chips_mfma_is_selected_and_then_refused_at_launch(opt, tmp_path):
    lowered = opt(mfma("16x16x8", "bf16", 2), "convert-amdgpu-to-rocdl{chipset=gfx942}").out
    assert "rocdl.mfma.f32.16x16x8bf16" in lowered
    (tmp_path / "lowered.mlir").write_text(lowered)
    outcome = simgpu_command("run", tmp_path / "lowered.mlir", "--target", "gfx942", "--block", "64")
    assert outcome.status == 2
    assert "gfx942 does not have" in outcome.err


@pytest.mark.parametrize(("chipset", "element"), [("gfx950", "f8E4M3FNUZ"), ("gfx942", "f8E4M3FN")])
def test_the_other_familys_fp8_is_not_selected(opt, chipset, element):
    outcome = opt(mfma("16x16x32", element, 8), f"convert-amdgpu-to-rocdl{{chipset={chipset}}}")
    assert outcome.status == 2
    assert f"in.mlir:2: amdgpu.mfma: {chipset} does not have" in outcome.err


def test_a_malformed_operation_is_refused_by_line(opt):
    outcome = opt('func.func @f() {\n  %x = "arith.muli"() : () -> i32\n  return\n}', "canonicalize")
    assert outcome.status == 2
    assert "in.mlir:2: arith.muli" in outcome.err


def test_cse_tells_zeros_apart_and_keeps_loads(opt):
    text = """func.func @f(%m: memref<f32>) -> (f32, f32, f32, f32, f32) {
      %a = arith.constant 0.0 : f32
      %b = arith.constant -0.0 : f32
      %c = arith.constant 0.0 : f32
      %x = memref.load %m[] : memref<f32>
      memref.store %a, %m[] : memref<f32>
      %y = memref.load %m[] : memref<f32>
      return %a, %b, %c, %x, %y : f32, f32, f32, f32, f32
    }"""
    assert "return %a, %b, %a, %x, %y" in opt(text, "cse").out


@pytest.mark.conformance
def test_mfma_sample_gives_what_its_check_lines_ask(opt):
    text = (SHARED / "samples/mfma-to-rocdl.mlir").read_text()
    lowered = opt(text, "convert-amdgpu-to-rocdl{chipset=gfx940},cse").out
    iree("iree-opt", text=lowered)
    # The three modifiers were operands then, and are attributes now.
    assert file_check(text.replace(", i32, i32, i32)", ")"), lowered) == text.count("// CHECK")


@pytest.mark.conformance
def test_pkrtz_sample_gives_what_its_check_lines_ask(opt):
    text = (SHARED / "samples/truncf-to-pkrtz.mlir").read_text()
    lowered = opt(text, "convert-arith-to-amdgpu{allow-packed-f16-round-to-zero=true}").out
    iree("iree-opt", text=lowered)
    today = re.sub(r"\[%c(\d) : index\]( : vector<2xf16>)?", r"[\1]", text.replace("extractelement", "extract"))
    assert file_check(re.sub(r"\{(offsets.*?)\}", r"\1", today), lowered) == text.count("// CHECK")


def file_check(checks, output):
    """Matches the CHECK lines in order, with FileCheck's `{{regex}}`, `[[NAME:regex]]` and `[[NAME]]`; counts them."""
    at, known = 0, {}
    lines = re.findall(r"// CHECK[A-Z-]*: (.*)", checks)

    def part(found):
        if found["name"] is None:
            return found["regex"] or re.escape(found[0])
        return f"(?P<{found['name']}>{found['defined']})" if found["defined"] else re.escape(known[found["name"]])

    for line in lines:
        pattern = re.sub(r"\{\{(?P<regex>.*?)\}\}|\[\[(?P<name>\w+)(:(?P<defined>.*?))?\]\]|.", part, line.strip())
        found = re.compile(pattern).search(output, at)
        assert found, line
        at, known = found.end(), known | found.groupdict()
    return len(lines)
