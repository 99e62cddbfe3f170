"""Whole programs as PyTorch exports them: fences, weights in globals and blobs, and constants folded on the host."""

import gzip

import numpy as np
import pytest

from simgpu.verify.cases import Case, verify_case
from tests.lowering import sources
from tests.support import SHARED
from tests.verify.logs import bisected, dumps_of, joined, log_of, planted


def blob(values):
    return f'"0x04000000{np.float32(values).tobytes().hex()}"'


# The weight is transposed, as in torch.nn.Linear, which IREE folds by compiling for the host. The bias is inlined.
LINEAR = f"""
!x = !torch.vtensor<[4,16],f32>
!w = !torch.vtensor<[24,16],f32>
!y = !torch.vtensor<[4,24],f32>
util.global private @weight = dense<"0x{np.float32(np.arange(384) % 7).tobytes().hex()}"> : tensor<24x16xf32>
func.func @main(%x: !x) -> !y {{
  %held = util.global.load @weight : tensor<24x16xf32>
  %w = torch_c.from_builtin_tensor %held : tensor<24x16xf32> -> !w
  %twice = torch.aten.mul.Tensor %w, %w : !w, !w -> !w
  %b = torch.vtensor.literal(dense_resource<bias> : tensor<24xf32>) : !torch.vtensor<[24],f32>
  %y = torch.aten.linear %x, %twice, %b : !x, !w, !torch.vtensor<[24],f32> -> !y
  return %y : !y
}}
{{-# dialect_resources: {{ builtin: {{ bias: {blob(range(24))} }} }} #-}}
"""
PASSES = (
    "ConvertTorchToLinalg", "AutoInputConversionPipelinePass", "HoistIntoGlobalsPass", "JitGlobalsPass",
    "ElementwiseOpFusionPass", "OutlineConstantsPass", "MaterializeInterfacesPass", "TranslateAllExecutablesPass",
)  # fmt: skip


@pytest.fixture(scope="module")
def dumps():
    return [dump for dump in dumps_of(LINEAR, "gfx942") if dump.pass_name in PASSES]


def test_an_export_is_judged_whole_and_the_hosts_kernels_are_left_alone(tmp_path, dumps):
    assert "llvm-cpu" in joined(dumps)
    status, report = bisected(tmp_path, joined(dumps))
    assert status == 0, report["summary"]
    assert [kernel["name"].partition("_")[0] for kernel in report["kernels"]] == ["main$async"] * 2
    assert {row["verdict"] for row in report["stages"]} == {"right"}
    assert report["summary"].endswith("out of scope: the passes that lower PyTorch's dialects, host code")


@pytest.mark.parametrize(
    ("first", "right", "wrong"),
    [
        ("OutlineConstantsPass", r"arith\.addf", "arith.subf"),
        ("HoistIntoGlobalsPass", r"arith\.mulf", "arith.addf"),  # in the initializer
        ("JitGlobalsPass", "00008040", "00004040"),  # in the folded weight
    ],
)
def test_a_pass_on_the_whole_program_is_named(tmp_path, dumps, first, right, wrong):
    own = [dump for dump in dumps if "jit_eval" not in dump.text]
    assert bisected(tmp_path, planted(own, first, right, wrong))[1]["first_bad_pass"] == first


FENCED = """util.func public @step(%x: !hal.buffer_view, %ready: !hal.fence, %done: !hal.fence) -> !hal.buffer_view {{
  %a = hal.tensor.import wait(%ready) => %x : !hal.buffer_view -> tensor<6xi32>
  %r = arith.{} %a, %a : tensor<6xi32>
  %b = hal.tensor.barrier join(%r : tensor<6xi32>) => %done : !hal.fence
  %y = hal.tensor.export %b : tensor<6xi32> -> !hal.buffer_view
  util.return %y : !hal.buffer_view
}}"""


def test_fences_change_no_value(tmp_path):
    log = log_of(a=FENCED.format("ori"), b=FENCED.format("andi"), c=FENCED.format("xori"))
    _, report = bisected(tmp_path, log, "--target=gfx942")
    assert [(row["verdict"], row["fidelity"]) for row in report["stages"]] == [
        (verdict, ["exact"]) for verdict in ("right", "right", "wrong")
    ]


KERNEL, UNKNOWN = sources.matmul(4, 4, 4), sources.matmul(4, 4, 4).replace("linalg.fill", "made.up")
IDLE = "func.func @f() {{\n  %c = arith.constant {} : i32\n  return\n}}"


@pytest.mark.parametrize(
    "stages",
    [{"a": KERNEL}, {"a": UNKNOWN, "b": KERNEL, "c": KERNEL}, {"a": IDLE.format(1), "b": IDLE.format(2)}],
    ids=["one dump", "only the last stage runs", "no results"],
)
def test_a_run_that_judged_nothing_does_not_pass(tmp_path, stages):
    status, report = bisected(tmp_path, log_of(**stages), "--target=gfx942")
    assert (status, report["verdict"]) == (2, "not run")


def test_passes_that_change_nothing_are_right(tmp_path):
    assert bisected(tmp_path, log_of(a=KERNEL, b=KERNEL), "--target=gfx942")[0] == 0


@pytest.mark.conformance
@pytest.mark.parametrize(
    "model", sorted(SHARED.glob("programs/iree/*/model.mlir.gz")), ids=lambda path: path.parent.name
)
def test_every_dispatch_of_a_model_is_judged(model):
    """Only a few dumps are printed, which keeps it quick."""
    passes = "iree-auto-input-conversion,iree-hal-materialize-interfaces,iree-hal-translate-all-executables"
    flags = "--mlir-print-ir-after-all=false", f"--mlir-print-ir-after={passes}", "--compile-to=executable-targets"
    report = verify_case(Case("", gzip.decompress(model.read_bytes()).decode(), "gfx942", "iree", flags=flags))
    assert report.verdict == "right", report.summary
    assert {row.verdict for history in report.histories for row in history.rows} == {"right"}
    assert all("NumPy" in history.reference and history.judges_a_pass for history in report.histories)
