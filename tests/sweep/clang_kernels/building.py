"""Makes a trial of a random program. The same program, compiled for the host, gives the expected values."""

import ctypes
import random
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from tests.sweep.clang_kernels.expressions import number
from tests.sweep.clang_kernels.programs import BLOCK, GRID, WORDS, program
from tests.sweep.runner import CODE_OBJECT, LLVM_IR, Compiled, NotCompiled, Trial

CLANG, LINKER = "clang-22", "ld.lld-22"
TARGETS = ("gfx908", "gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201")

# A program with undefined behaviour would prove nothing, so it stops the sweep.
_FOR_HOST = ["-x", "c++", "-shared", "-fPIC", "-nostdlib", "-fsanitize=undefined", "-fsanitize-trap=undefined"]
_FOR_DEVICE = ["-x", "hip", "-nogpulib", "-nogpuinc", "--cuda-device-only", "-S"]


def trial(compiler, target, level, rng):
    chance = random.Random(int(rng.integers(1 << 63)))
    source = program(chance, size=2 if level else 1)  # unoptimized code is ten times as long
    flags = [f"-O{level}", *["-mwavefrontsize64"] * (not target.startswith("gfx9") and chance.random() < 0.4)]
    data = np.array([number(chance, 64) for _ in range(GRID * BLOCK * WORDS)], np.uint64).reshape(-1, WORDS)
    shared = np.array([number(chance, 64) for _ in range(WORDS)], np.uint64)
    arguments = [data, shared, *(np.dtype(f"u{bits // 8}").type(number(chance, bits)) for bits in (8, 16, 32, 64))]

    def compile():
        command = [compiler, *_FOR_DEVICE, f"--offload-arch={target}", *flags, "-w", "-", "-o", "-"]
        llvm, relocatable = (
            _output([*command, "-Xclang", f"-emit-{kind}"], source.encode()) for kind in ("llvm", "obj")
        )
        code_object = _output([LINKER, "-shared", "/dev/stdin", "-o", "-"], relocatable)
        stages = {LLVM_IR: llvm.decode(), CODE_OBJECT: code_object}
        return Compiled(stages, {"grid": GRID, "block": BLOCK}, source=source)

    return Trial(" ".join(flags), target, compile, arguments, {0: _on_host(compiler, source, *arguments)})


def _output(command, given):
    done = subprocess.run(command, input=given, capture_output=True)
    if done.returncode:
        error = re.search(r"(?i)error:.*", done.stderr.decode(errors="replace"))
        raise NotCompiled(error[0] if error else f"it ends with status {done.returncode}")
    return done.stdout


def _on_host(compiler, source, data, shared, *scalars):
    data = data.copy()
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "host.so")
        subprocess.run([compiler, *_FOR_HOST, "-w", "-", "-lgcc", "-o", library], input=source.encode(), check=True)
        ctypes.CDLL(library).kernel(data.ctypes, shared.ctypes, *(ctypes.c_uint64(int(each)) for each in scalars))
    return data
