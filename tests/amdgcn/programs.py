"""Random C++ programs on integers, with branches, loops, arrays, calls and recursion, and no undefined behaviour.

`python -m tests.amdgcn.programs COUNT [FIRST]` runs that many through clang, for the GPU and for the host.
"""

import ctypes
import random
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import simgpu

CLANG = next(filter(None, map(shutil.which, ("clang-22", "clang-19", "clang"))), None)
TARGETS = ("gfx908", "gfx90a", "gfx942", "gfx1100", "gfx1100 -mwavefrontsize64", "gfx1201")
THREADS = 70
_VARIABLES = {"a": "u32", "b": "u32", "c": "u64", "d": "u16", "e": "u8", "u": "u32"}  # u starts uniform
_PRELUDE = """
#ifdef __HIP__
#define DEVICE __attribute__((device))
#else
#define DEVICE
#endif
typedef unsigned char u8; typedef unsigned short u16; typedef unsigned u32; typedef unsigned long long u64;
"""
_ENTRY = """
#ifdef __HIP__
extern "C" __attribute__((global)) void kernel(u32 *data, u32 u) {
  u32 *own = data + __builtin_amdgcn_workitem_id_x();
  *own = f2(*own, u, own);
}
#else
extern "C" void kernel(u32 *data, u32 u) { for (int i = 0; i < THREADS; i++) data[i] = f2(data[i], u, data + i); }
#endif
"""


class _Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.function = self.loops = 0

    def expression(self, depth):
        choose = self.random.choice
        if depth <= 0:
            return choose(
                [*_VARIABLES, "*p", "t[a & 7]", "table[b & 3]", f"{self.random.getrandbits(choose([3, 32]))}u"]
            )
        x, y, z = (f"({choose(['u32', 'u32', 'u64'])})({self.expression(depth - choose([1, 2]))})" for _ in range(3))
        return choose(
            [
                f"{x} {choose('+-*&|^')} {y}",
                f"{x} {choose(['<<', '>>'])} ({y} & 31)",
                f"(int){x} >> ({y} & 31)",
                f"(u32){x} {choose('/%')} ((u32){y} | 1)",
                f"{self.condition(depth - 1)} ? {x} : {z}",
                f"__builtin_popcountll({x})",
                f"(signed char){x}",
            ]
        )

    def condition(self, depth):
        x, y = (f"({self.expression(depth - 1)})" for _ in range(2))
        simple = self.random.choice([f"({x} & 2)", f"((u32){x} < (u32){y})", f"((int){x} >= (int){y})", "(u & 4)"])
        return simple if depth <= 0 else f"({simple} {self.random.choice(['&&', '||'])} {self.condition(depth - 1)})"

    def statement(self, depth, in_loop=False):
        choose, kind = self.random.choice, self.random.randrange(9 if depth else 5)
        target = choose([*_VARIABLES, "t[b & 7]", "*p"])
        if kind == 0 and self.function:
            callee = choose([*(f"f{each}" for each in range(self.function)), "(a & 1 ? f0 : twin)", "walk"])
            return f"{{ u32 r = {callee}({self.expression(1)}, u, {choose(['p', 't + 2'])}); {target} ^= r; }}"
        if kind == 1:
            return f"if {self.condition(0)} {choose(['break;', 'continue;'] if in_loop else ['return a + d;'])}"
        if kind < 5:
            return f"{target} {choose(['=', '^='])} {self.expression(2)};"
        if kind < 7:
            return f"if {self.condition(1)} {self.block(depth - 1, in_loop)} else {self.block(depth - 1, in_loop)}"
        if kind == 7:
            cases = " ".join(f"case {n}: {self.block(0)} {choose(['break;', ''])}" for n in (0, 1, 3))
            return f"switch (({self.expression(1)}) & 3) {{ {cases} }}"
        self.loops += 1
        i = f"i{self.loops}"
        return f"for (u32 {i} = ({self.expression(1)}) & 3; {i}--;) {self.block(depth - 1, True)}"

    def block(self, depth, in_loop=False):
        return "{\n" + "\n".join(self.statement(depth, in_loop) for _ in range(self.random.randint(1, 3))) + "\n}"

    def program(self):
        start = "u32 b = a * 3, t[8] = {a, 1, 2, u, 4, 5, 6, 7}; u64 c = (u64)a << 20; u16 d = a >> 3; u8 e = a >> 9;"
        end = "return a + b + (u32)(c ^ c >> 32) + d + e + u + t[a >> 4 & 7];"
        head = "DEVICE __attribute__((noinline)) static u32 {}(u32 a, u32 u, u32 *p)".format
        text = f"{_PRELUDE}DEVICE static const u32 table[4] = {{7, 1u << 31, 99, 12345}};\n"
        text += f"{head('twin')} {{ return a + *p; }}\n"
        text += f"{head('walk')} {{ return a & 3 ? walk(a - 1, u, p) * u ^ a : *p; }}\n"
        for self.function, depth in enumerate((1, 1, 2)):
            text += f"{head(f'f{self.function}')} {{ {start} {self.block(depth)} {self.block(depth)} {end} }}\n"
        return text + _ENTRY.replace("THREADS", str(THREADS))


def compare(seed, folder):
    """The seed also chooses the target and how hard clang optimizes."""
    source, code, library = (Path(folder, f"{seed}.{suffix}") for suffix in ("hip", "o", "so"))
    source.write_text(_Writer(seed).program())
    target, level = TARGETS[seed % len(TARGETS)], (seed + seed // len(TARGETS)) % 4
    device = f"-x hip -nogpulib -nogpuinc --cuda-device-only -S --offload-arch={target} -O{level}"
    device += " -Xclang -emit-obj"  # which needs no linker
    for options, output in ((device, code), ("-x c++ -shared -fPIC -nostdlib", library)):
        subprocess.run([CLANG, *options.split(), "-w", source, "-o", output], check=True)
    data = np.random.default_rng(seed).integers(0, 1 << 32, THREADS, np.uint32)
    expected = data.copy()
    ctypes.CDLL(library).kernel(ctypes.c_void_p(expected.ctypes.data), seed)
    assert simgpu.load(code).launch(data, seed, grid=1, block=THREADS).notes == []
    np.testing.assert_array_equal(data, expected)


def main(count, first=0):
    failed = 0
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(int(first), int(first) + int(count)):
            try:
                compare(seed, folder)
            except (simgpu.Error, AssertionError, subprocess.CalledProcessError) as error:
                failed += 1
                print(f"seed {seed}: {' '.join(str(error).split())[:400]}", flush=True)
    print(f"{int(count) - failed} passed, {failed} failed")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main(*sys.argv[1:])
