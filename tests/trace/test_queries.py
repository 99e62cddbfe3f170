import json
import re
import zipfile

import numpy as np
import pytest

import simgpu
from tests.corpus import Case
from tests.fuzz.trace import fuzz
from tests.kernels import LDS, kernel_text, launch
from tests.support import ROOT, SHARED, simgpu_command

MATMUL = (ROOT / "traces/mfma-matmul/kernel.mlir").read_text()


def operands():
    random = np.random.default_rng(0)
    a, b = (random.integers(-9, 9, shape).astype(np.float16) for shape in ((32, 64), (64, 32)))
    return [a, b, np.zeros((32, 32), np.float32)]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.trace"


def traced(path, text, arguments):
    simgpu.parse(text).launch(*arguments, trace=path)
    return simgpu.read_trace(path)


def inputs_of(trace, element):
    return trace.why(element).splitlines()[1].removeprefix("  from ")


def test_values_masks_and_origins_are_recorded(path):
    a, b, c = operands()
    samples = traced(path, MATMUL, [a, b, c]).values("%lhs")
    assert [sample.trips for sample in samples] == [(0, 0), (0, 1), (1, 0), (1, 1)]
    assert samples[3].mask.all()
    assert (samples[3].numbers[2, 17] == a[17, 52:56]).all()
    assert samples[3].origins[2][17] == [f"arg0[17, {k}]" for k in range(52, 56)]
    assert (c == a.astype(float) @ b.astype(float)).all()


def test_why_names_the_row_and_the_column(path):
    trace = traced(path, MATMUL, operands())
    for i, j in ((i, i * 5 % 32) for i in range(32)):
        assert inputs_of(trace, f"arg2[{i},{j}]") == f"arg0[{i}, 0:64] x arg1[0:64, {j}]"
    assert "wave 2, lanes 8-15 writes %a_stage[17, 0:32]" in trace.why("arg2[17,3]")
    assert trace.diagnoses() == []


def test_why_speaks_of_rows_and_columns_only_for_a_product_of_two_matrices(path):
    body = """%x = vector.load %m[%c0, %c0] : memref<2x4xf32>, vector<4xf32>
  %y = vector.reduction <add>, %x : vector<4xf32> into f32
  %z = arith.mulf %y, %y : f32  memref.store %z, %out[%c0, %c3] : memref<2x4xf32>"""
    launch("%m: memref<2x4xf32>, %out: memref<2x4xf32>", body, *np.ones((2, 2, 4), np.float32), trace=path)
    assert "computed as" not in simgpu.read_trace(path).why("arg1[0,3]")

    a, b, c = operands()
    swapped = MATMUL.replace(
        "%a: memref<32x64xf16>, %b: memref<64x32xf16>", "%b: memref<64x32xf16>, %a: memref<32x64xf16>"
    )
    assert "computed as row 17, column 3, and stored there" in traced(path, swapped, [b, a, c]).why("arg2[17,3]")


def test_why_follows_packed_bytes_shuffles_and_atomics(path):
    body = """%word = memref.load %m[%tid] : memref<64xi32>
  %bytes = arith.constant 16 : i32  %one = arith.constant 1 : i32  %width = arith.constant 64 : i32
  %neighbours, %valid = gpu.shuffle xor %word, %one, %width : i32
  %high = arith.shrui %neighbours, %bytes : i32
  %bin = arith.divui %tid, %c4 : index
  %old = memref.atomic_rmw addi %high, %out[%bin] : (i32, memref<16xi32>) -> i32"""
    arguments = np.zeros((64, 2), np.uint16), np.zeros(16, np.int32)
    launch("%m: memref<64xi32>, %out: memref<16xi32>", body, *arguments, block=64, trace=path)
    assert inputs_of(simgpu.read_trace(path), "arg1[2]") == "arg0[8:12, 1], arg1[2]"


def test_the_workgroup_at_fault_is_recorded_as_it_ran(path):
    """Though the launch has overwritten its input by then."""
    memory = np.arange(5)
    body = """%x = memref.load %m[%wg] : memref<5xindex>  %twice = arith.muli %x, %c2 : index
  memref.store %twice, %m[%wg] : memref<5xindex>
  %stray = memref.load %m[%twice] : memref<5xindex>"""
    with pytest.raises(simgpu.KernelFault):
        launch("%m: memref<5xindex>", body, memory, grid=5, trace=path, check=False)
    (sample,) = simgpu.read_trace(path).values("x")
    assert (sample.workgroup, sample.numbers.item()) == (3, 3)
    assert memory.tolist() == [0, 2, 4, 6, 8]


def test_a_replay_rewinds_every_page_of_arrays_that_overlap(path):
    memory = np.arange(3000)
    body = """%at = affine.apply affine_map<(t) -> (t * 46)>(%tid)  %x = memref.load %a[%at] : memref<?xindex>
  memref.store %c1, %b[%at] : memref<?xindex>  memref.store %c2, %a[%at] : memref<?xindex>"""
    launch("%a: memref<?xindex>, %b: memref<?xindex>", body, memory[1:], memory[1:], block=64, trace=path)
    assert simgpu.read_trace(path).values("x")[0].numbers.ravel().tolist() == [*range(1, 2900, 46)]
    assert memory.tolist() == [2 if at % 46 == 1 and at < 2900 else at for at in range(3000)]


def test_chosen_workgroups_are_recorded(path):
    launch("", "", grid=9, only_workgroups=[7, 2], trace=path)
    assert [sample.numbers.item() for sample in simgpu.read_trace(path).values("wg")] == [2, 7]


def test_a_failed_expectation_explains_its_first_wrong_element(tmp_path, path):
    saved = tmp_path / "c.npy"
    simgpu_command("run", ROOT / "examples/mfma_matmul.mlir", "--save", f"2={saved}")
    expected = np.load(saved)
    expected[20, 30] += 1
    np.save(saved, expected)
    outcome = simgpu_command("run", ROOT / "examples/mfma_matmul.mlir", "--expect", f"2={saved}", "--trace", path)
    assert outcome.status == 1
    assert "by workgroup (1,1,0), wave 0, lane 30" in outcome.out
    assert "from arg0[20, 0:64] x arg1[0:64, 30]" in outcome.out
    assert "layout:" not in outcome.out


A_READ = "%lhs = vector.load %a_stage[%row, %k]"
C_ROW = "%first_row = affine.linearize_index [%wm, %q, %c0]"
B_READ = "%rhs = vector.transfer_read %b_stage[%k, %column]"


@pytest.mark.parametrize(
    ("right", "wrong", "said"),
    [
        ("%a_stage[%row, %k]", "%a_stage[%r, %k]", "wave 2 holds rows 0-15 of A (arg0[0:16, 48:64]), as wave 0 does"),
        ("%b_stage[%k, %column]", "%b_stage[%k, %r]", "wave 1 holds columns 0-15 of B"),
        (B_READ, f"%other = arith.xori %k, %c4 : index {B_READ.replace('%k', '%other')}", "disagree about k"),
        (A_READ, f"%other = arith.xori %row, %q : index {A_READ.replace('%row', '%other')}", "a row of A mixes rows"),
        (C_ROW, f"%other = arith.xori %q, %wm : index {C_ROW.replace('%q', '%other')}", "row 20, column 0 of the"),
    ],
)  # fmt: skip
def test_a_wrong_layout_is_put_into_words(path, right, wrong, said):
    assert right in MATMUL
    ((_, message),) = traced(path, MATMUL.replace(right, wrong), operands()).diagnoses()
    assert said in message


@pytest.mark.parametrize(
    "changes",
    [
        {"(s + q * 4)": "(s + (3 - q) * 4)"},
        {
            "%row = affine.linearize_index [%wm, %r] by (2, 16) : index": "%row = affine.apply affine_map<(w, r) -> "
            "(w * 16 + (r + 4) mod 16)>(%wm, %r)",
            "%first_row = affine.linearize_index [%wm, %q, %c0] by (2, 4, 4) : index": "%first_row = affine.apply "
            "affine_map<(w, q) -> (w * 16 + (q + 1) mod 4 * 4)>(%wm, %q)",
        },
    ],
)
def test_permuting_k_or_the_rows_is_no_fault(path, changes):
    text, (a, b, c) = MATMUL, operands()
    for old, new in changes.items():
        assert old in text
        text = text.replace(old, new)
    assert traced(path, text, [a, b, c]).diagnoses() == []
    assert (c == a.astype(float) @ b.astype(float)).all()


def test_a_square_operand_read_across_is_named_once_results_are_wrong(tmp_path, path):
    right, saved = ROOT / "traces/rdna3-second-subgroup/after.mlir", tmp_path / "c.npy"
    across = tmp_path / "across.mlir"
    across.write_text(right.read_text().replace("%b[%c0, %r]", "%b[%r, %c0]").replace("(k, n) -> (k)", "(n, k) -> (k)"))
    simgpu_command("run", right, "--save", f"2={saved}")
    assert "layout:" not in simgpu_command("run", across, "--trace", path).out
    assert "B is transposed" in simgpu_command("run", across, "--trace", path, "--expect", f"2={saved}").out


@pytest.mark.parametrize(("stride", "ways", "lines"), [(1, "no", 2), (2, "2-way", 4), (32, "32-way", 64), (0, "no", 1)])
def test_bank_conflicts_and_cache_lines(path, stride, ways, lines):
    body = f"""%lds = memref.alloc() : memref<2048xf32, {LDS}>
  %at = affine.apply affine_map<(t) -> (t * {stride})>(%tid)
  %x = memref.load %lds[%at] : memref<2048xf32, {LDS}>
  %y = memref.load %m[%at] : memref<2048xf32>"""
    launch("%m: memref<2048xf32>", body, np.zeros(2048, np.float32), block=64, trace=path)
    rows = json.loads(simgpu_command("trace", "show", path, "--json").out)["operations"]
    lds, memory = (row["traffic"][0] for row in rows if row["traffic"])
    assert lds == f"{ways} bank conflict (a model)"
    assert memory.startswith(f"{lines} cache line")


def test_show_filters(path):
    a, b, c = operands()
    traced(path, MATMUL, [a, b, c])
    options = "--line", 30, "--wave", 2, "--lane", "17", "--iteration", 1, "--as", "hex", "--json"
    first, second = json.loads(simgpu_command("trace", "show", path, *options).out)["executions"]
    assert (first["trips"], second["trips"]) == ([[19, 0], [28, 1]], [[19, 1], [28, 1]])
    addresses, values = (table["lanes"] for table in second["values"])
    assert addresses == [{"wave": 2, "lane": 17, "elements": ["%a_stage[17, 20]"]}]
    assert values[0]["elements"] == [f"0x{bits:04x}" for bits in a[17, 52:56].view(np.uint16)]


@pytest.mark.parametrize(
    ("element", "cause"),
    [("arg9[0]", "no buffer"), ("arg2[32,0]", "no element"), ("arg0[0,0]", "not written"), ("17,3", "written like")],
)
def test_why_refuses_what_it_cannot_answer(element, cause):
    outcome = simgpu_command("trace", "why", ROOT / "traces/mfma-matmul/run.trace", element)
    assert outcome.status == 2
    assert cause in outcome.err


def test_a_truncated_or_newer_trace_is_refused(path):
    stored = ROOT / "tests/trace/version1.trace"
    path.write_bytes(stored.read_bytes()[:-100])
    with pytest.raises(simgpu.InputError, match="truncated"):
        simgpu.read_trace(path)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("trace.json", json.dumps({"format": "simgpu-trace", "version": 3}))
    with pytest.raises(simgpu.InputError, match=r"version 3.*upgrade"):
        simgpu.read_trace(path)


def test_a_huge_element_is_refused_at_once(path):
    with zipfile.ZipFile(ROOT / "tests/trace/version1.trace") as stored, zipfile.ZipFile(path, "w") as archive:
        description = json.loads(stored.read("trace.json"))
        next(each for each in description["recording"]["buffers"] if each["name"] == "arg2")["element_bits"] = 2**40
        archive.writestr("trace.json", json.dumps(description))
        archive.writestr("arrays.bin", stored.read("arrays.bin"))
    with pytest.raises(simgpu.InputError, match="at most 4,096 can be explained"):
        simgpu.read_trace(path).why("arg2[0,0]")


def test_the_first_format_still_opens():
    """Never record that file again: it stands for the traces that users have kept."""
    trace = simgpu.read_trace(ROOT / "tests/trace/version1.trace")
    assert inputs_of(trace, "arg2[16,5]") == "arg0[0, 0:16] x arg1[0:16, 5]"
    assert trace.values("row")[0].numbers[1, :, 0].tolist() == [*range(16)] * 2
    assert "as wave 0 does" in trace.diagnoses()[0][1]
    assert trace.why("arg2[16,0]").startswith("arg2[16, 0] = 2.421382 was written at line 21")
    assert "; -2.15817142 was expected" in trace.why("arg2[16,0]")


@pytest.mark.parametrize(
    ("element", "number", "said"),
    [("i32", 2000000007, "; 2000000007 was"), ("f32", 0.1, "; 0.1 was"), ("i32", 2**60, f"; about {2**60} was")],
)
def test_the_first_formats_mismatches_keep_their_digits(path, element, number, said):
    with zipfile.ZipFile(ROOT / "tests/trace/version1.trace") as stored, zipfile.ZipFile(path, "w") as archive:
        description, arrays = json.loads(stored.read("trace.json")), bytearray(stored.read("arrays.bin"))
        recording = description["recording"]
        recording["workgroups"][0]["steps"][-1]["values"][0]["element"] = element
        for side in "got", "expected":
            _, (count,), start = description["arrays"][recording["mismatches"][0][side]]
            np.frombuffer(arrays, np.float64, count, start)[:] = number
        archive.writestr("trace.json", json.dumps(description))
        archive.writestr("arrays.bin", arrays)
    assert said in simgpu.read_trace(path).why("arg2[16,0]")


def test_a_suppressed_finding_does_not_choose_the_workgroup(path):
    body = "%x = memref.load %m[%wg] : memref<2xf32>"
    launch("%m: memref<2xf32>", body, np.ones(2, np.float32), grid=3, suppress=["out-of-bounds"], trace=path)
    assert simgpu.read_trace(path).values("x")[0].workgroup == 0
    assert "line 2: suppressed: out-of-bounds" in simgpu_command("trace", "show", path).out


def test_an_element_that_is_never_written_traces_the_workgroup_that_stops_short_of_it(tmp_path, path):
    body = """%at = affine.apply affine_map<(w, t) -> (w * 4 + t - (w floordiv 2) * (t floordiv 3))>(%wg, %tid)
  memref.store %c1, %m[%at] : memref<12xindex>"""
    (tmp_path / "k.mlir").write_text(kernel_text("%m: memref<12xindex>", body))
    np.save(tmp_path / "ones.npy", np.ones(12, int))
    options = f"--target gfx942 --grid 3 --block 4 --arg zeros --expect 0={tmp_path}/ones.npy --trace {path}"
    out = simgpu_command("run", tmp_path / "k.mlir", *options.split()).out
    assert "arg0[11] was never written" in out and "The trace of workgroup (2,0,0)" in out


def test_what_was_never_written_is_shown_as_undefined(path):
    body = f"%lds = memref.alloc() : memref<2xi32, {LDS}>  %x = memref.load %lds[%c0] : memref<2xi32, {LDS}>"
    launch("", body, trace=path)
    assert simgpu_command("trace", "show", path, "--value", "x").out.endswith("lane 0  undefined\n")


def test_damaged_traces_get_an_error_or_an_answer():
    assert set(map(fuzz, range(25))) == {"answered", "refused"}


@pytest.mark.conformance
@pytest.mark.parametrize(
    ("name", "element", "said"),
    [
        ("rdna3-second-subgroup", "arg2[1,3,5]", r"wave 1.*from arg0\[0, 3, 0:16\] x arg1\[5, 0:16\].*as wave 0 does"),
        ("mfma-accumulator-layout", "arg2[4,0]", "computed as row 8, column 0, but stored at row 4, column 0"),
    ],
)
def test_the_wrong_results_among_the_fault_pairs(path, name, element, said):
    case = Case(SHARED / "faults" / name)
    case.load("good.mlir").launch(*case.arguments(), trace=path)
    assert simgpu.read_trace(path).diagnoses() == []
    case.load("bad.mlir").launch(*case.arguments(), trace=path)
    text = simgpu_command("trace", "why", path, element).out
    assert re.search(said, text, re.DOTALL)


@pytest.mark.conformance
def test_why_on_every_lane_of_a_real_matmuls_tile(path):
    case = Case(SHARED / "corpus/iree-gfx942-matmul-f16")
    case.load("gpu.mlir.gz").launch(*case.arguments(), trace=path)
    trace = simgpu.read_trace(path)
    for group, j in np.ndindex(4, 16):
        i = 4 * group + j % 4  # a lane holds four rows of a column, which take turns
        assert inputs_of(trace, f"arg2[{32 + i},{80 + j}]") == f"arg0[{32 + i}, 0:256] x arg1[0:256, {80 + j}]"


@pytest.mark.conformance
@pytest.mark.parametrize(
    "name",
    [
        *("iree-gfx942-conv-f16", "iree-gfx942-matmul-f16-unaligned", "iree-gfx1100-data-tiled-f16"),
        *("iree-gfx1201-matmul-f16", "iree-gfx950-matmul-mxfp4", "triton-gfx950-matmul-fp8-ocp"),
    ],
)
def test_real_kernels_that_pad_tile_and_permute_are_not_diagnosed(path, name):
    case = Case(SHARED / "corpus" / name)
    case.load("kernel.ll.gz").launch(*case.arguments(), **case.sizes, only_workgroups=[0], check=False, trace=path)
    assert simgpu.read_trace(path).diagnoses() == []
