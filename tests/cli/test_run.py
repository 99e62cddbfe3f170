import gzip
import io
import json
import os
import signal
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from simgpu.cli import main
from tests.api.test_launch import EXAMPLE, operands
from tests.kernels import kernel_text
from tests.support import ROOT, simgpu_command


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    a, b, _ = operands()
    np.save("a.npy", a)
    np.save("b.npy", b)
    np.save("c.npy", a.astype(float) @ b.astype(float))
    return tmp_path


def run_example(*options, a="a.npy", file=EXAMPLE):
    return simgpu_command("run", file, "--arg", a, "--arg", "b.npy", "--arg", "zeros", *options)


def test_with_no_arguments_it_makes_seeded_ones():
    first = simgpu_command("run", EXAMPLE)
    assert first == simgpu_command("run", EXAMPLE)
    assert first.status == 0
    assert "arg2: 32x32xf32  min -" in first.out
    assert "arg0:" not in first.out


@pytest.mark.parametrize(
    "save",
    [
        lambda path, a: np.save(path, np.asfortranarray(a)),
        lambda path, a: np.save(path, a.astype(">f2")),
        lambda path, a: np.save(path, a.view(np.uint16).astype(">u2")),
        lambda path, a: path.write(a.tobytes()),
    ],
)
def test_arrays_as_users_save_them(files, save):
    with open("saved", "wb") as file:
        save(file, operands()[0])
    outcome = run_example("--expect", "2=c.npy", a="saved")
    assert (outcome.status, outcome.err) == (0, "")
    assert "matches c.npy in all 1024 elements" in outcome.out


@pytest.mark.parametrize(
    ("name", "type"), [("bfloat16", "bf16"), ("float8_e5m2", "f8E5M2"), ("float8_e4m3fn", "f8E4M3FN")]
)
def test_narrow_floats_that_numpy_saved(files, name, type):
    values = np.array([1.5, -2, 0.25], getattr(ml_dtypes, name))
    np.save("in.npy", values)
    np.save("negated.npy", -values)
    body = f"""%x = memref.load %m[%tid] : memref<3x{type}>  %y = arith.negf %x : {type}
  memref.store %y, %m[%tid] : memref<3x{type}>"""
    (files / "k.mlir").write_text(kernel_text(f"%m: memref<3x{type}>", body))
    options = "--target", "gfx950", "--grid", 1, "--block", 3, "--arg", "in.npy"
    assert simgpu_command("run", "k.mlir", *options, "--expect", "0=negated.npy", "--save", "0=out.npy").status == 0
    assert np.load("out.npy").view(values.dtype).tolist() == [-1.5, 2, -0.25]
    assert (files / "in.npy").read_bytes().endswith(values.tobytes())


def test_a_failed_expectation_says_how_many_where_and_how_far(files):
    expected = np.load("c.npy").astype(np.float32)
    expected.view(np.int32)[[3, 17], [9, 4]] += [2, 5]
    np.save("off.npy", expected)
    outcome = run_example("--expect", "2=off.npy")
    assert outcome.status == 1
    assert "in 2 of 1024 elements, within arg2[3:18, 4:10]" in outcome.out
    assert "(2 ULPs)" in outcome.out
    (report,) = json.loads(run_example("--expect", "2=off.npy", "--json").out)["expectations"]
    assert (report["wrong"], report["worst"]["index"], report["worst"]["ulps"]) == (2, [17, 4], 5)
    assert run_example("--expect", "2=off.npy", "--rtol", "1e-6").status == 0


def test_outputs_are_saved(files):
    assert run_example("--save", "2=out.npy", "--save", "arg2=out.bin").status == 0
    assert (np.load("out.npy") == np.load("c.npy")).all()
    assert (files / "out.bin").read_bytes() == np.load("out.npy").tobytes()


@pytest.mark.parametrize("name", ["out.npz", "out.npy.gz", "out.bin.gz"])
def test_an_output_is_saved_in_the_format_that_its_name_says(files, name):
    assert run_example("--save", f"2={name}").status == 0
    assert (files / name).read_bytes()[:2] == (b"PK" if name.endswith("npz") else b"\x1f\x8b")
    assert run_example("--expect", f"2={name}").status == 0


def test_a_save_that_fails_loses_nothing(files, monkeypatch):
    def cut_short(file, _):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    before = {path: path.read_bytes() for path in files.iterdir()}
    monkeypatch.setattr(np, "save", cut_short)
    assert run_example("--save", "2=c.npy").err == "error: c.npy: cannot write it: No space left on device\n"
    assert {path: path.read_bytes() for path in files.iterdir()} == before


def test_only_what_the_chosen_workgroups_wrote_is_compared(files):
    chosen = "--only-workgroups", 0, "--only-workgroups", "2-3"
    assert "in all 768 elements that these workgroups wrote" in run_example(*chosen, "--expect", "2=c.npy").out
    expected = np.load("c.npy")
    expected[[0, 0], [0, 16]] += 1  # one in workgroup 0, and one in workgroup 1
    np.save("off.npy", expected)
    assert "in 1 of 768 elements" in run_example(*chosen, "--expect", "2=off.npy").out


def run_function(text, *options):
    Path("f.mlir").write_text(text)
    outcome = simgpu_command("run", "f.mlir", "--target", "gfx950", *options, "--save", "result0=r.npy")
    assert outcome.status == 0, outcome.err
    return np.load("r.npy").tolist()


@pytest.mark.parametrize(
    "spec", ["fp4.npy", "packed.npy", "packed.bin", "2xf4E2M1FN=fp4.npy", "2xfloat4_e2m1fn=2", "1xu8=0x42"]
)
def test_narrow_elements_are_packed_as_they_are_read(files, spec):
    np.save("fp4.npy", np.array([1, 2], ml_dtypes.float4_e2m1fn))
    np.save("packed.npy", np.uint8([0x42]))
    Path("packed.bin").write_bytes(b"\x42")
    text = """func.func @f(%m: memref<?xf4E2M1FN>, %i: index) -> f32 {
      %x = memref.load %m[%i] : memref<?xf4E2M1FN>  %r = arith.extf %x : f4E2M1FN to f32  return %r : f32 }"""
    assert run_function(text, "--arg", spec, "--arg", 1) == [2]


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_e5m2_is_read_from_an_archive(files, save):
    save("x.npz", np.array([1.5, -2], ml_dtypes.float8_e5m2))
    text = "func.func @f(%x: f8E5M2) -> f32 { %r = arith.extf %x : f8E5M2 to f32  return %r : f32 }"
    assert run_function(text, "--arg", "x.npz") == [1.5, -2]


@pytest.mark.parametrize(("name", "type"), [("int4", "i4"), ("float4_e2m1fn", "f4E2M1FN")])
def test_narrow_elements_are_expected_as_they_are_given(files, name, type):
    np.save("right.npy", np.array([1, -4], getattr(ml_dtypes, name)))
    np.save("wrong.npy", np.array([4, -4], getattr(ml_dtypes, name)))
    memref, vector = f"memref<2x{type}>", f"vector<2x{type}>"
    Path("f.mlir").write_text(f"""func.func @f(%m: {memref}) -> {vector} {{ %c0 = arith.constant 0 : index
      %r = vector.load %m[%c0] : {memref}, {vector}  return %r : {vector} }}""")
    command = "run", "f.mlir", "--target", "gfx950", "--arg", "right.npy", "--rtol", 0.1, "--expect"
    for output in ("arg0", "result0"):
        assert simgpu_command(*command, f"{output}=right.npy").status == 0
        assert simgpu_command(*command, f"{output}=wrong.npy").status == 1


def test_an_integer_is_made_up_only_where_it_cannot_be_a_buffers_size(files):
    assert run_function("func.func @f(%x: i32) -> i32 { return %x : i32 }")[0] in range(-8, 8)
    Path("f.mlir").write_text(kernel_text("%m: memref<4xf32>, %n: i32", ""))
    assert "arg1 (i32) may be a size" in simgpu_command("run", "f.mlir", "--target", "gfx942").err


def test_a_float_beside_a_marked_input_is_not_taken_for_an_output(files):
    assert run_function("func.func @f(%m: memref<f32> {llvm.readonly}, %x: f32) -> f32 { return %x : f32 }") != [0]


def test_a_tensor_result_needs_no_argument(files):
    text = """func.func @f(%x: tensor<2xf32>) -> tensor<2xf32> {
      %r = arith.addf %x, %x : tensor<2xf32>  return %r : tensor<2xf32> }"""
    assert run_function(text, "--arg", "2xf32=1.5") == [3, 3]


def test_the_kernel_may_come_gzipped_on_standard_input(files, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(EXAMPLE.read_bytes()))))
    report = json.loads(run_example("--json", "--grid", "2x3", file="-").out)
    assert (report["verdict"], report["findings"][0]["kind"]) == ("wrong", "out-of-bounds")


def test_a_bug_of_our_own_does_not_accuse_the_kernel(monkeypatch, capsys):
    monkeypatch.setattr("simgpu.runtime.loading.executable_at", lambda *_: 1 / 0)
    monkeypatch.setattr(sys, "argv", ["simgpu", "run", "k.mlir"])
    with pytest.raises(SystemExit, match="2"):
        main()
    assert "ZeroDivisionError" in capsys.readouterr().err


def test_a_name_that_the_terminal_cannot_show_is_spelled_out(files, monkeypatch):
    monkeypatch.setattr(sys, "stdout", terminal := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    monkeypatch.setattr(sys, "argv", ["simgpu", "run", "金.mlir", "--grid", "2,3"])
    Path("金.mlir").write_bytes(EXAMPLE.read_bytes())
    with pytest.raises(SystemExit, match="1"):
        main()
    assert b"\\u91d1.mlir:21" in terminal.buffer.getvalue()


def test_a_long_run_shows_its_progress_on_a_terminal_alone(monkeypatch):
    monkeypatch.setattr("simgpu.cli.progress._QUIET_SECONDS", 0)
    monkeypatch.setattr("simgpu.engine.dispatch.BATCH_LANES", 64)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("FORCE_COLOR", "1")
    assert "4/4" in simgpu_command("run", EXAMPLE).err
    monkeypatch.delenv("FORCE_COLOR")
    assert "4/4" not in simgpu_command("run", EXAMPLE).err


def test_it_says_its_version():
    assert simgpu_command("--version") == (0, f"simgpu {version('simgpu')}\n", "")


def test_a_file_saved_on_windows_and_gzipped(files):
    text = "compiling...\n" + EXAMPLE.read_text() + "done in 3 s\n"
    (files / "k.mlir.gz").write_bytes(gzip.compress(text.replace("\n", "\r\n").encode("utf-8-sig")))
    assert run_example("--expect", "2=c.npy", file="k.mlir.gz").status == 0


def test_a_finding_shows_its_line_and_lane(files):
    outcome = run_example("--grid", "2,3")
    assert outcome.status == 1
    assert "mfma_matmul.mlir:21: out-of-bounds: it reads arg0[32, 0]" in outcome.out
    assert "21 | %lhs = vector.load" in outcome.out
    assert "workgroup (0,2,0), wave 0, lane 0" in outcome.out


@pytest.mark.parametrize(
    ("options", "a", "cause"),
    [
        ((), "missing.npy", "missing.npy: cannot read it"),
        ((), "cut.npy", "cut.npy: it is not a whole .npy file"),
        ((), "pickled.npy", "pickled.npy: it is not a whole .npy file"),
        ((), "c.npy", "arg0 (32x64xf16) is given an array of float64"),
        ((), "3", "is a buffer"),
        ((), "4x4xf17=random", "not an element type"),
        (("--arg", "1"), "a.npy", "4 --arg are given, but the kernel takes 3"),
        (("--expect", "7=c.npy"), "a.npy", "I is one of arg0, arg1, arg2"),
        (("--expect", "2=a.npy"), "a.npy", "a.npy: it has 2048 elements, but arg2 has 1024"),
        (("--save", "2=no/such/folder.npy"), "a.npy", "cannot write it"),
        ((), "as-text.npy", "bytes follow its array"),
        ((), "raw.npy", "raw bytes go in .bin"),
        ((), "rand", "is given 'rand', but an --arg is a file, random"),
        ((), "99999x99999xf16=random", "more than 8 GiB"),
        (("--trace", "."), "a.npy", "it is a folder"),
        (("--grid", "9" * 5000), "a.npy", "--grid takes whole numbers"),
        (("--only-workgroups", "9" * 5000), "a.npy", "--only-workgroups takes numbers"),
        (("--grid", "two"), "a.npy", "--grid takes whole numbers"),
        (("--target", "gfx1100"), "a.npy", "mfma_matmul.mlir:24: amdgpu.mfma"),
    ],
)
def test_bad_input_gets_a_short_message(files, options, a, cause):
    (files / "cut.npy").write_bytes((files / "a.npy").read_bytes()[:-9])
    (files / "as-text.npy").write_bytes((files / "a.npy").read_bytes().replace(b"\n", b"\r\n"))
    operands()[0].tofile("raw.npy")
    np.save("pickled.npy", np.array([{}]), allow_pickle=True)
    outcome = run_example(*options, a=a)
    assert outcome.status == 2
    assert cause in outcome.err
    assert outcome.err.count("\n") == 1


def test_a_truncated_kernel(files):
    (files / "cut.mlir").write_text("\n".join(EXAMPLE.read_text().splitlines()[:21]))
    outcome = run_example(file="cut.mlir")
    assert outcome.status == 2
    assert outcome.err.startswith("error: cut.mlir:21:")


def test_help_imports_neither_numpy_nor_numba():
    command = [sys.executable, "-X", "importtime", "-m", "simgpu", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "Launch a kernel" in done.stdout
    assert not {"numpy", "numba"} & {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


@pytest.mark.skipif(os.name != "posix", reason="sends a signal")
def test_ctrl_c_stops_every_thread():
    script = """
import os, signal, threading, time, numpy
from tests.kernels import execute, kernel_text

def interrupt():
    while not trips.all():
        time.sleep(0.01)
    os.kill(os.getpid(), signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)
trips = numpy.zeros(2, numpy.int64)
threading.Thread(target=interrupt, daemon=True).start()
body = "scf.for %i = %c0 to %n step %c1 { memref.store %i, %m[%wg] : memref<?xindex> }"
text = kernel_text("%m: memref<?xindex>, %n: index", body)
execute(text, [trips, 2**60], grid=2, block=1, threads=2, batch_size=1, check=False)
"""
    environment = os.environ | {"SIMGPU_MAX_STEPS": str(2**62)}
    done = subprocess.run([sys.executable, "-c", script], env=environment, cwd=ROOT, capture_output=True, timeout=120)
    assert done.returncode == -signal.SIGINT


@pytest.mark.skipif(os.name != "posix", reason="sends a signal")
def test_ctrl_c_ends_a_command_that_does_not_hear_it():
    script = """
import os, signal, time
from simgpu.cli.interrupts import prompt_interrupts

signal.signal(signal.SIGINT, lambda *_: None)
with prompt_interrupts():
    os.kill(os.getpid(), signal.SIGINT)
    time.sleep(60)
"""
    assert subprocess.run([sys.executable, "-c", script], timeout=50).returncode == 130


@pytest.mark.parametrize(("element", "imported"), [("f16", False), ("bf16", True)])
def test_only_a_kernel_with_its_types_waits_for_ml_dtypes(element, imported):
    text = f"func.func @f(%x: f32) -> {element} {{ %y = arith.truncf %x : f32 to {element}  return %y : {element} }}"
    command = [sys.executable, "-X", "importtime", "-m", "simgpu", "run", "-", "--target", "gfx942", "--arg", "1.5"]
    done = subprocess.run(command, input=text, capture_output=True, text=True, check=True)
    assert "1.5" in done.stdout
    assert ("ml_dtypes" in done.stderr) == imported
