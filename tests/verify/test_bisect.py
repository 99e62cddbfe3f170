import gzip
import re

import numpy as np
import pytest

import simgpu
from tests.lowering import sources
from tests.support import simgpu_command
from tests.verify.logs import bisected, dumps_of, joined, log_of, planted, thinned

PASSES = (
    "AutoInputConversionPipelinePass",
    "FormDispatchRegionsPass",
    "AnnotateDispatchesPass",
    "ConvertToStreamPass",
    "MaterializeInterfacesPass",
    "TileAndDistributeToWorkgroupsUsingForallOpPass",
    "DistributeInnerTiledToLanesPass",
    "IREEComprehensiveBufferizePass",
    "GPUDistributeForallPass",
    "ResolveWorkgroupCountHintsPass",
    "DropCompilerHintsPass",
    "ConvertToROCDLPass",
    "ROCDLAnnotateKernelForTranslationPass",
)
STARTS_AT_ONE = r"0\.000000e\+00(?=>? : (vector<[\dx]+)?f32)", "1.000000e+00"


def kernel_dumps(dumps):
    """Passes such as DropCompilerHints run on the host code too."""
    cut = next(at for at, dump in enumerate(dumps) if dump.pass_name == "MaterializeInterfacesPass")
    return [dump for at, dump in enumerate(dumps) if at <= cut or re.search("func @_?main_dispatch", dump.text)]


@pytest.fixture(scope="module")
def dumps():
    return thinned(kernel_dumps(dumps_of(sources.matmul(64, 32, 32), "gfx942")), *PASSES)


def test_an_untouched_log_is_clean(tmp_path, dumps):
    status, report = bisected(tmp_path, joined([*dumps, dumps[-1]]))
    assert (status, report["first_bad_pass"]) == (0, None)
    assert {row["verdict"] for row in report["stages"]} == {"right"}
    assert {row["pass"] for row in report["stages"]} == set(PASSES)
    assert report["stages"][-1]["unchanged"]
    assert not report["kernels"][-1]["caveats"]
    assert "DistributeInnerTiledToLanesPass" in [row["pass"] for row in report["stages"] if row["rounding_changed"]]


def test_a_log_that_ends_between_dumps_says_how_far_it_goes(tmp_path, dumps):
    status, report = bisected(tmp_path, joined(dumps[4:6]))
    (caveat,) = report["kernels"][-1]["caveats"]
    assert status == 0
    assert f"covers no pass after {PASSES[5]}" in caveat


@pytest.mark.parametrize("first", [PASSES[at] for at in (1, 3, 4, 6, 8, 12)])
def test_a_planted_bug_is_traced_to_its_pass(tmp_path, dumps, first):
    status, report = bisected(tmp_path, planted(dumps[: PASSES.index(first) + 2], first, *STARTS_AT_ONE))
    assert (status, report["first_bad_pass"]) == (1, first)
    (kernel,) = [each for each in report["kernels"] if each["first_bad_pass"] == first]
    assert kernel["suspects"] == [first]
    assert re.search(r"^\+.*1\.000000e\+00", kernel["diff"], re.MULTILINE)


def test_a_lost_barrier_is_a_fault_though_the_numbers_are_right(tmp_path, dumps):
    status, report = bisected(tmp_path, planted(dumps[4:11], PASSES[8], r" *gpu\.barrier.*\n", ""))
    assert (status, report["first_bad_pass"]) == (1, PASSES[8])
    assert "race" in {finding["kind"] for row in report["stages"] for finding in row["findings"]}


def test_stages_that_cannot_run_widen_the_blame(tmp_path, dumps):
    text = planted(dumps[4:9], PASSES[6], *STARTS_AT_ONE).replace("iree_gpu.lane_id<", "made.up<")
    (tmp_path / "log").write_text(text)
    outcome = simgpu_command("bisect", tmp_path / "log")
    assert outcome.status == 1
    assert f"between pass {PASSES[5]} and pass {PASSES[7]}" in outcome.out
    assert f"It is one of: {PASSES[6]}, {PASSES[7]}" in outcome.out
    assert "not run" in outcome.out


def test_a_log_that_ends_in_stages_that_cannot_run_is_not_called_clean(tmp_path, dumps):
    status, report = bisected(tmp_path, joined(dumps[4:7])[:-900])
    assert (status, report["first_bad_pass"], report["stages"][-1]["verdict"]) == (2, None, "not run")


def test_with_no_source_the_earliest_stage_is_the_reference(tmp_path, dumps):
    status, report = bisected(tmp_path, joined(dumps[5:]), "--target", "mi300x")
    assert status == 0
    assert "earliest stage that runs" in report["kernels"][0]["reference"]
    status, report = bisected(tmp_path, planted(dumps[5:11], PASSES[9], *STARTS_AT_ONE), "--target", "mi300x")
    assert (status, report["first_bad_pass"]) == (1, PASSES[9])


def test_the_users_own_arguments(tmp_path, dumps):
    np.save(tmp_path / "a.npy", np.full((64, 32), 2, np.float16))
    arguments = [word for spec in (tmp_path / "a.npy", "32x32xf16=3", "zeros") for word in ("--arg", spec)]
    status, report = bisected(tmp_path, planted(dumps[4:7], PASSES[6], *STARTS_AT_ONE), *arguments)
    assert status == 1
    assert "[0, 0] is 193, and should be 192" in report["stages"][-1]["evidence"][1]


def test_dumps_from_before_each_pass_blame_the_one_before(tmp_path, dumps):
    text = planted(dumps[4:8], PASSES[6], *STARTS_AT_ONE).replace("IR Dump After", "IR Dump Before")
    assert bisected(tmp_path, text)[1]["first_bad_pass"] == PASSES[5]


def test_a_log_as_windows_saves_it(tmp_path, dumps):
    text = "ninja: no work to do.\n" + planted(dumps[4:7], PASSES[6], *STARTS_AT_ONE)
    (tmp_path / "log.gz").write_bytes(gzip.compress(text.replace("\n", "\r\n").encode("utf-8-sig")))
    assert f"The first bad pass is {PASSES[6]}" in simgpu_command("bisect", tmp_path / "log.gz").out


def test_a_file_that_is_no_log_is_refused(tmp_path):
    (tmp_path / "source.mlir").write_text(sources.matmul(4, 4, 4))
    outcome = simgpu_command("bisect", tmp_path / "source.mlir")
    assert outcome.status == 2
    assert "--mlir-print-ir-after-all" in outcome.err


@pytest.mark.parametrize("stage", [None, "iree-util-drop-compiler-hints", 7])
def test_a_lone_function_takes_the_rest_from_its_log(dumps, stage):
    a, b = np.random.default_rng(0).integers(-4, 4, (2, 64, 32)).astype(np.float16)
    c = np.zeros((64, 32), np.float32)
    simgpu.parse(joined(dumps), stage=stage).launch(a, b[:32], c)
    assert (c == a.astype(np.float32) @ b[:32]).all()


def test_the_included_compilers_own_log(tmp_path):
    (tmp_path / "source.mlir").write_text(sources.matmul(16, 16, 16))
    log = simgpu_command("compile", tmp_path / "source.mlir", "--target", "gfx1201", "--print-ir-after-all").err
    status, report = bisected(tmp_path, log)
    assert status == 0
    assert "NumPy" in report["kernels"][0]["reference"]


def test_an_error_is_json_too(tmp_path):
    assert bisected(tmp_path, "no dumps")[1]["verdict"] == "not run"


SPLIT = sources.reduction("mk->m", (2, 512)).replace(
    "iterator_types =", "iree_linalg_ext.split_reduction = [128 : index], iterator_types ="
)


def test_a_race_that_goes_away_is_not_blamed_for_a_later_bug(tmp_path):
    def kernel(value, racing):
        """Racing threads store 0 first, and still end with `value`."""
        return f"""func.func @f(%out: memref<f32>) attributes {{known_block_size = array<i32: 128, 1, 1>}} {{
          %zero = arith.constant 0.0 : f32
          %x = arith.constant {value} : f32
          scf.forall (%i) in ({128 if racing else 1}) {{
            memref.store %zero, %out[] : memref<f32>
            memref.store %x, %out[] : memref<f32>
          }} {{mapping = [#gpu.thread<x>]}}
          return\n}}"""

    stages = {"a": kernel(1.0, False), "b": kernel(1.0, True), "c": kernel(2.0, True), "d": kernel(2.0, False)}
    _, report = bisected(tmp_path, log_of(**stages), "--target=gfx942")
    assert [row["verdict"] for row in report["stages"]] == ["right", "right", "fault", "wrong"]
    assert report["stages"][1]["findings"][0]["kind"] == "race"


@pytest.mark.parametrize(
    ("source", "flags", "not_run"),
    [
        (SPLIT, ["--iree-dispatch-creation-enable-split-reduction"], False),
        (sources.elementwise((9,), "%r = arith.xori %x0, %x1 : i1", ("i1", "i1"), "i1"), [], False),
        (
            """func.func @main(%a: tensor<40x64xi8>, %b: tensor<12x64xi8>, %at: tensor<12xi32>) -> tensor<40x64xi8> {
              %r = iree_linalg_ext.scatter dimension_map = [0] unique_indices(true)
                  ins(%b, %at : tensor<12x64xi8>, tensor<12xi32>) outs(%a : tensor<40x64xi8>) {
              ^bb0(%new: i8, %old: i8):
                iree_linalg_ext.yield %new : i8
              } -> tensor<40x64xi8>
              return %r : tensor<40x64xi8>
            }""",
            [],
            True,
        ),
    ],
    ids=["split reduction", "i1", "scatter"],
)
def test_other_correct_logs_are_clean(tmp_path, source, flags, not_run):
    dumps = dumps_of(source, "gfx1100", *flags)
    assert ("split_reduction_mapping" in dumps[0].log) == bool(flags)
    end = max(at for at, dump in enumerate(dumps) if dump.pass_name == "IREEComprehensiveBufferizePass")
    status, report = bisected(tmp_path, joined(dumps[: end + 1]))
    assert status == 0, report["summary"]
    assert any(row["verdict"] == "not run" for row in report["stages"]) == not_run
    assert all(kernel["has_source"] and not kernel["not_judged"] for kernel in report["kernels"])


@pytest.mark.parametrize(("is_read", "is_dropped", "status"), [(False, True, 0), (True, True, 1), (False, False, 1)])
def test_a_race_on_lds_that_nothing_reads_is_excused_if_a_later_pass_drops_it(tmp_path, is_read, is_dropped, status):
    """IREE leaves such a race in the accumulator of a scan."""
    lds = "memref<f32, #gpu.address_space<workgroup>>"

    def kernel(*lines):
        return f"""func.func @f(%x: memref<128xf32>) attributes {{known_block_size = array<i32: 128, 1, 1>}} {{
          %id = gpu.thread_id x
          %lds = memref.alloc() : {lds}
          %old = memref.load %x[%id] : memref<128xf32>
          %new = arith.negf %old : f32
          memref.store %new, %x[%id] : memref<128xf32>
          {chr(10).join(lines)}
          return\n}}"""

    reading = ["gpu.barrier", f"%seen = memref.load %lds[] : {lds}", 'gpu.printf "%f", %seen : f32'] * is_read
    racing = kernel(f"memref.store %new, %lds[] : {lds}", *reading)
    log = log_of(a=kernel(), b=racing, c=kernel() if is_dropped else racing)
    (tmp_path / "passes.log").write_text(log)
    assert simgpu_command("bisect", tmp_path / "passes.log", "--target=gfx942", "--jobs=1").status == status


def test_dynamic_lds_is_taken_from_a_later_export(tmp_path):
    kernel = """llvm.mlir.global external @lds() {addr_space = 3 : i32} : !llvm.array<0 x i8>
llvm.func @f() {
  %p = llvm.mlir.addressof @lds : !llvm.ptr<3>
  %x = llvm.mlir.constant(1 : i32) : i32
  llvm.store %x, %p : i32, !llvm.ptr<3>
  llvm.return
}"""
    export = "hal.executable.export public @f ordinal(0) layout(#x.y) attributes {workgroup_local_memory = 4 : index}"
    simgpu.parse(log_of(a=kernel, b=f"{export}\n{kernel}"), stage=1, target="gfx942").launch(grid=1, block=1)


def test_a_layout_that_packing_and_multiplying_disagree_on_is_traced_to_the_pass_that_chose_it(tmp_path):
    """Each dispatch, taken alone, stays true to what that pass made of it."""
    dumps = dumps_of(sources.matmul(30, 40, 20), "gfx942", "--iree-dispatch-creation-data-tiling")
    chose = "MaterializeDeviceEncodingPass"
    dumps = [dump for dump in dumps if dump.pass_name in (PASSES[4], chose)]
    status, report = bisected(tmp_path, joined(dumps))
    assert status == 0, report["summary"]
    padded_with_ones = joined(dumps).replace("0.000000e+00 : f16", "1.000000e+00 : f16")
    assert bisected(tmp_path, padded_with_ones)[1]["first_bad_pass"] == chose


DATA_TILED = """
!a = tensor<1x1x2x2x1x16x16xf16>
!c = tensor<1x1x2x2x2x2x8x2x16xf32>
func.func @main(%a: !a, %b: !a) -> !c {
  %result = flow.dispatch.region -> (!c) {
    %zero = arith.constant 0.0 : f32
    %empty = tensor.empty() : !c
    %start = linalg.fill ins(%zero : f32) outs(%empty : !c) -> !c
    %c = iree_codegen.inner_tiled ins(%a, %b) outs(%start) <
      indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (n, k)>,
                       affine_map<(m, n, k) -> (m, n)>],
      iterator_types = [#linalg.iterator_type<parallel>, #linalg.iterator_type<parallel>,
                        #linalg.iterator_type<reduction>],
      kind = #iree_gpu.data_tiled_mma_layout<intrinsic = WMMAR3_F32_16x16x16_F16, intrinsics_m = 2, subgroups_m = 2,
                                             intrinsics_n = 2, subgroups_n = 2>,
      semantics = #iree_gpu.mma_semantics<distributed = false, opaque = false>> : !a, !a into !c
    flow.return %c : !c
  }
  return %result : !c
}
"""


def test_the_old_rdna3_thread_mapping_is_traced_to_the_pass_that_distributes_to_lanes(tmp_path):
    """It cleared the bit that tells the two copies of a row apart, and had no digit for that bit."""
    dumps = thinned(kernel_dumps(dumps_of(DATA_TILED, "gfx1100")), *PASSES[4:9])
    pattern = r"(%\S+ = affine\.delinearize_index) (%\w+) into \(4, (1, )?2, 16"
    old = (
        r"%mask = arith.constant -17 : index\n%cleared = arith.andi \2, %mask : index\n\1 %cleared into (4, \g<3>1, 16"
    )
    assert bisected(tmp_path, joined(dumps))[0] == 0
    status, report = bisected(tmp_path, planted(dumps, PASSES[6], pattern, old))
    assert (status, report["first_bad_pass"]) == (1, "DistributeInnerTiledToLanesPass")


def test_whole_results_of_an_exact_approximation_do_not_bind_another_approximation(tmp_path):
    """`v_exp_f32` gives powers of two exactly, but a stage may reach them another way."""
    stage = """func.func @f(%x: memref<64xf32>, %y: memref<64xf32>) attributes {{workgroup_size = [64, 1, 1]}} {{
      %i = gpu.thread_id x
      %v = memref.load %x[%i] : memref<64xf32>
      %power = llvm.intr.exp2(%v) : (f32) -> f32
      %error = arith.constant {} : f32
      %r = arith.mulf %power, %error : f32
      memref.store %r, %y[%i] : memref<64xf32>
      return
}}"""
    log = log_of(a=stage.format(1.0), ulp=stage.format(1.0000001), coarse=stage.format(1.001))
    assert bisected(tmp_path, log, "--target=gfx1100")[1]["first_bad_pass"] == "coarse"
