"""Source positions in what real compilers write."""

import json
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest

import simgpu
from simgpu.frontends.amdgcn.binary.files import read_binary
from simgpu.frontends.source import Source
from simgpu.positions import Position
from tests.support import simgpu_command

needs_clang = pytest.mark.skipif(not shutil.which("clang-22") or not shutil.which("ld.lld-22"), reason="no clang 22")

HEADER = """#define __global__ __attribute__((global))
#define __shared__ __attribute__((shared))
#define __device__ __attribute__((device))
__device__ inline int fetch(int *from) { return *from; }
__device__ __attribute__((noinline)) inline void require(bool holds) { if (!holds) __builtin_trap(); }
__device__ __attribute__((noinline)) inline void put(int *to, int value) { *to = value; }
__device__ __attribute__((noinline)) inline void meet() { __builtin_amdgcn_s_barrier(); }
__device__ __attribute__((noinline)) inline void fill(int *to, int n) { if (n) fill(to + 1, n - 1), put(to, *to + n); }
"""
HIP = """#include <hip/tiny.h>
namespace app { __device__ inline int other(int *tile, int t) {
  return fetch(tile + (t ^ 64));
} }
__global__ void before(int *out) { out[0] = fetch(out + 1); }
__global__ void swap(int *out) {
  __shared__ int tile[128];
  int t = __builtin_amdgcn_workitem_id_x();
  tile[t] = t;
  out[t] = app::other(tile, t);
}
"""
CALLS = """#include <hip/tiny.h>
__global__ void checked(int *out) {
  int t = __builtin_amdgcn_workitem_id_x();
  require(t != 1000);
  require(t != 70);
  require(t < 3 || t > 5);
}
__global__ void racing(int *out) {
  int t = __builtin_amdgcn_workitem_id_x();
  put(out + 64 + t, 1);
  put(out + t % 64, t);
}
__global__ void recursing(int *out) {
  fill(out, 2);
  fill(out + 254, 3);
}
__global__ void mixed(int *out) {
  int t = __builtin_amdgcn_workitem_id_x();
  if (t == 0) fill(out + 200, 2);
  put(out + 64 + t, 1);
  put(out + t % 64, t);
  meet();
  if (t < 64) meet();
}
"""
TRITON = """import sys, triton, triton.language as tl
from triton.backends.compiler import GPUTarget
@triton.jit
def swap(out):
    at = tl.arange(0, 256)
    tl.store(out + at, at)
    other = tl.load(out + (at ^ 64))
    tl.store(out + 256 + at, tl.sum(other) + other)
source = triton.compiler.ASTSource(swap, {"out": "*i32"})
made = triton.compile(source, target=GPUTarget("hip", "gfx942", 64)).asm
open("k.ll", "w").write(made["llir"])
open("k.s", "w").write(made["amdgcn"])
open("k.hsaco", "wb").write(made["hsaco"])
"""


def clang(folder, output, flags, text=HIP):
    (folder / "include/hip").mkdir(parents=True)
    (folder / "include/hip/tiny.h").write_text(HEADER)
    (folder / "swäp it.hip").write_text(text)
    common = "-x hip --offload-arch=gfx942 --cuda-device-only -nogpuinc -nogpulib --no-gpu-bundle-output -O2 -Iinclude"
    subprocess.run(["clang-22", *common.split(), *flags.split(), "swäp it.hip", "-o", output], cwd=folder, check=True)
    return folder / output


@needs_clang
@pytest.mark.parametrize(
    ("output", "flags"),
    [
        ("k.ll", "-g -S -emit-llvm"),
        ("k.s", "-g -S"),
        ("k.s", "-gdwarf-4 -gline-tables-only -S"),
        ("k.hsaco", "-gdwarf-5"),
        ("k.hsaco", "-gdwarf-4 -gline-tables-only -gz"),
    ],
)
def test_a_race_in_hip_names_both_of_the_users_lines(tmp_path, output, flags):
    run = [
        "run",
        clang(tmp_path, output, flags),
        "--entry",
        "swap",
        "--grid",
        1,
        "--block",
        128,
        "--arg",
        "128xi32=zeros",
    ]
    (race,) = json.loads(simgpu_command(*run, "--json").out)["findings"]
    assert {site["source"] for site in race["sites"]} == {"swäp it.hip:9", "swäp it.hip:3"}
    text = simgpu_command(*run).out
    assert text.startswith("swap on gfx942")
    assert "swäp it.hip:9: tile[t] = t;" in text
    assert "swäp it.hip:3: return fetch(tile + (t ^ 64));" in text
    assert "(inside tiny.h:4, called from swäp it.hip:10)" in text
    assert output != "k.ll" or " tile[" in race["message"]


@needs_clang
@pytest.mark.parametrize(("output", "flags"), [("k.ll", "-g -S -emit-llvm"), ("k.s", "-g -S"), ("k.hsaco", "-g")])
def test_a_finding_in_a_called_library_function_names_the_users_call(tmp_path, output, flags):
    path = clang(tmp_path, output, flags, CALLS)

    def found(entry, block):
        with pytest.raises(simgpu.KernelFault) as fault:
            simgpu.load(path, entry=entry).launch(np.zeros(256, np.int32), grid=1, block=block)
        return {(each.kind, each.source) for each in fault.value.findings}

    assert found("checked", 128) == {("assertion", "swäp it.hip:5"), ("assertion", "swäp it.hip:6")}
    assert found("racing", 128) == {("race", "swäp it.hip:11")}
    assert found("recursing", 1) == {("out-of-bounds", "swäp it.hip:15")}
    assert found("mixed", 128) == {("race", "swäp it.hip:21"), ("divergent-barrier", "swäp it.hip:23")}


@needs_clang
@pytest.mark.parametrize(
    "flags", ["-gdwarf-4", "-gdwarf-5", "-gdwarf-4 -ffunction-sections", "-gdwarf-5 -ffunction-sections"]
)
@pytest.mark.parametrize("linked", [False, True])
def test_every_instruction_is_placed_as_llvm_places_it(tmp_path, flags, linked):
    path = tmp_path / "k.o"
    subprocess.run(
        [
            "llvm-mc-22",
            "-triple=amdgcn-amd-amdhsa",
            "-mcpu=gfx942",
            "-filetype=obj",
            clang(tmp_path, "k.s", f"{flags} -S"),
            "-o",
            path,
        ],
        check=True,
    )
    subprocess.run(["ld.lld-22", "-shared", path, "-o", tmp_path / "k.so"], check=True)

    def instructions(path):
        listing = read_binary(path)[0].source
        found = (re.search(r"\t(?!s_nop|s_code_end)\w.*// (\w+):", line) for line in listing.printed())
        return [(each[1], listing.frames_at(number)) for number, each in enumerate(found, 1) if each]

    addresses = [f"0x{address}" for address, _ in instructions(tmp_path / "k.so")]
    told = subprocess.check_output(["llvm-symbolizer-22", "--output-style=JSON", "-e", tmp_path / "k.so", *addresses])
    expected = [[(at["FileName"], at["Line"]) for at in each["Symbol"] if at["Line"]] for each in json.loads(told)]
    assert [list(frames) for _, frames in instructions(tmp_path / "k.so" if linked else path)] == expected
    assert max(map(len, expected)) == 3
    text = (tmp_path / "k.s").read_text()
    lines = [number for number, line in enumerate(text.split("\n"), 1) if re.match(r"\t(?!s_nop)[a-z]", line)]
    in_text = [[str(frame) for frame in Source(None, text).frames_at(line)] for line in lines]
    assert in_text == [[str(Position(*frame)) for frame in frames] for frames in expected]


@needs_clang
def test_damaged_dwarf_costs_only_the_positions(tmp_path):
    path = clang(tmp_path, "k.hsaco", "-g")
    data, random = path.read_bytes(), np.random.default_rng(0)
    for section in read_binary(path)[0].elf.sections:
        if section.name.startswith(".debug"):
            path.write_bytes(
                data[: section.offset] + random.bytes(section.size) + data[section.offset + section.size :]
            )
            with pytest.raises(simgpu.KernelFault, match="race"):
                simgpu.load(path, entry="swap").launch(np.zeros(128, np.int32), grid=1, block=128)


@pytest.mark.skipif(not find_spec("triton"), reason="no Triton")
def test_a_race_in_triton_names_both_lines(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "kernel.py").write_text(TRITON)
    subprocess.run([sys.executable, "kernel.py"], cwd=tmp_path, check=True)
    for name in ("k.ll", "k.s", "k.hsaco"):
        kernel, unused = simgpu.load(tmp_path / name), np.zeros(1, np.uint8)
        with pytest.raises(simgpu.KernelFault, match=r"kernel\.py:[67]: line .* is kernel\.py:[67]") as caught:
            kernel.launch(np.zeros(512, np.int32), unused, unused, grid=1, block=256, shared_bytes=64)
        (race,) = caught.value.findings
        assert {site.source for site in race.sites} == {"kernel.py:6", "kernel.py:7"}
        assert race.source == race.sites[0].source
