"""Logs as CI systems keep them, and files that are not IR."""

import os
import re
from functools import cache

import numpy as np
import pytest

import simgpu
from simgpu.cli.arrays import arguments_from
from simgpu.frontends.mlir.logs import Log
from simgpu.frontends.source import Source
from simgpu.ir.dumps import split_dumps
from simgpu.ir.source import plain_lines
from tests.fuzz import llvm, mlir
from tests.llvm.support import SAMPLES
from tests.support import ROOT, simgpu_command

PREFIXES = {
    "github": lambda n: f"2026-01-02T03:04:{n % 60:02}.1234567Z ",
    "gh": lambda n: f"build (ubuntu, 3.11)\tRun tests\t2026-01-02T03:04:{n % 60:02}.1234567Z ",
    "gitlab": lambda n: f"2026-01-02T03:04:{n % 60:02}.123456Z 01E ",
    "jenkins": lambda n: f"03:04:{n % 60:02}  ",
    "jenkins branch": lambda n: f"[2026-01-02T03:04:{n % 60:02}.123Z] [mi300 tests] ",
    "buildkite": lambda n: f"\x1b_bk;t={1700000000000 + n}\x07",
    "docker build": lambda n: f"#12 {n / 3:.3f} ",
    "docker compose": lambda n: "\x1b[36mtests-1  |\x1b[0m ",
    "pytest": lambda n: "E       ",
    "ninja": lambda n: f"[{n}/345] ",
    "ctest": lambda n: "17: ",
    "lit": lambda n: "# | ",
    "filecheck": lambda n: f"{n:6}: ",
    "syslog": lambda n: f"Jan  2 03:04:{n % 60:02} me@gpu-7 runner[{n + 900}]: ",
    "torchrun": lambda n: "[rank0]:",
    "mail": lambda n: "> ",
}


@cache
def log():
    options = "--target", "gfx942", "--print-ir-after-all", "-o", os.devnull
    return simgpu_command("compile", ROOT / "examples/linear_layer.mlir", *options).err


def texts():
    return [(ROOT / "examples/mfma_matmul.mlir").read_text(), (SAMPLES / "squares.ll").read_text(), log()]


def prefixed(text, prefix, wanted=lambda n: True):
    return "".join(prefix(n) * wanted(n) + line for n, line in enumerate(text.splitlines(True)))


@pytest.mark.parametrize("prefix", PREFIXES.values(), ids=PREFIXES)
def test_any_prefix_is_taken_off(prefix):
    for text in texts():
        assert plain_lines(f"$ make test\n{prefixed(text, prefix)}done\n") == f"$ make test\n{text}done\n"


@pytest.mark.parametrize("name", ["github", "docker build", "ninja", "torchrun"])
@pytest.mark.parametrize("wanted", [lambda n: n % 2, lambda n: n > 10, lambda n: n < 10], ids=["odd", "late", "early"])
def test_a_prefix_may_be_on_some_lines_only(name, wanted):
    for text in texts():
        stripped = plain_lines(prefixed(text, PREFIXES[name], wanted))
        assert list(map(str.strip, stripped.split("\n"))) == list(map(str.strip, text.split("\n")))


@pytest.mark.parametrize("first", ["module {", "#map = affine_map<(d0) -> (d0)>\nmodule {"])
def test_a_logger_prefixes_only_the_first_line(first):
    text = f"{first}\n  func.func @f() {{\n    return\n  }}\n}}\n"
    assert plain_lines(f"I0102 03:04:05.678 41 compile.cc:12] {text}") == text


def test_ir_and_what_only_quotes_it_stay_as_they_are():
    function = "func.func @f() {\n  %c = arith.constant 1 : i32\n  return\n}\n"
    others = [
        function + prefixed(function, lambda n: "[greedy-rewriter:1] "),
        prefixed(function, lambda n: "// CHECK: "),
        f"a.mlir:1:1: note: see current operation: {function}",
        "func.func @f() {\ngpu.barrier %c = arith.constant 1 : i32\n^bb1: %d = arith.constant 1 : i32\nreturn\n}",
        "memref.global @g : memref<4xf32> func.func @f() {\nreturn\n}",
    ]
    for text in (*others, *texts(), *mlir.kernels(), *llvm.kernels()):
        assert plain_lines(text) == text


def test_findings_in_a_prefixed_log_keep_their_lines():
    text = (ROOT / "examples/missing_barrier.mlir").read_text()
    lines = []
    for each in text, prefixed(text, PREFIXES["docker build"]):
        with pytest.raises(simgpu.KernelFault) as fault:
            kernel = simgpu.parse(each)
            kernel.launch(*arguments_from([], kernel._executable.parameters))
        lines.append([finding.line for finding in fault.value.findings])
    assert lines[0] == lines[1]


def _dump(text):
    return f"// -----// IR Dump After CSE (cse) //----- //\n{text}\n"


def test_an_alias_may_span_lines():
    aliases = "#shift = affine_map<(d0) -> // by two\n  (d0 + 2)>\n"
    aliases += "#all = #util.composite<8xi8, [\n  dense<1> : tensor<2xi32>,\n]>\n"
    function = (
        "func.func @f(%i: index) -> index attributes {data = #all} {\n"
        "  %r = affine.apply #shift(%i)\n  return %r : index\n}"
    )
    text = _dump(aliases + function) * 2
    log = Log(Source(None, text), split_dumps(text))
    assert "dense<1>" in str(log.members["f"][0].read().attributes["data"])
    assert simgpu.parse(text, target="gfx942").launch(5).results[0] == 7


def test_a_dump_takes_its_blobs_from_the_nearest_that_prints_them():
    function = (
        "func.func @f() -> tensor<2xf32> {\n  %b = arith.constant dense_resource<bias> : tensor<2xf32>\n"
        "  return %b : tensor<2xf32>\n}\n"
    )

    def whole(*numbers):
        blob = np.array(numbers, np.float32).tobytes().hex()
        return _dump(f'{function}{{-#\n  dialect_resources: {{ builtin: {{ bias: "0x04000000{blob}" }} }}\n#-}}')

    text = _dump(function) + whole(1, 2) + _dump(f'{function}// {{-# bias: "0x00" #-}}') + whole(3, 4) + _dump(function)
    results = [simgpu.parse(text, target="gfx942", stage=n).launch().results[0].tolist() for n in (1, 3, 5)]
    assert results == [[1, 2], [1, 2], [3, 4]]


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ((SAMPLES / "squares.hip").read_text(), "HIP source.*clang -x hip --offload-arch=gfx90a .*-emit-llvm .*input"),
        ((SAMPLES / "records.cl").read_text(), "OpenCL source.*-mcpu=gfx90a"),
        ("import triton\n\n@triton.jit\ndef add(x):\n    return\n", "Triton source.*llir"),
        ("seven:\n\tv_mov_b32_e32 v1, 7\n\ts_endpgm\n", "machine code.*Give the LLVM IR"),
        ("\x7fELF\2\1\1\0", "machine code.*Give the LLVM IR"),
        ("__CLANG_OFFLOAD_BUNDLE__\2\0\0", "machine code"),
    ],
    ids=["hip", "opencl", "triton", "assembly", "code object", "bundle"],
)
def test_other_languages_are_named_with_what_to_give_instead(tmp_path, text, advice):
    (path := tmp_path / "input").write_text(text)
    command = "compile" if advice.startswith("machine code") else "run"  # it needs IR, whatever else can be run
    outcome = simgpu_command(command, path, "--target", "gfx90a")
    assert outcome.status == 2 and re.search(advice, outcome.err), outcome.err
