"""The samples with their launches, and kernels of a few lines."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import simgpu

SAMPLES = Path(__file__).parent / "samples"
RECORD = np.dtype([("a", "f4"), ("b", "i4", 3), ("c", "i1"), ("d", "f8")], align=True)


def sample(name):
    """Its text, fresh arguments, and the sizes that its text does not hold."""
    numbers = np.arange(128, dtype=np.float32)
    arguments, sizes = {
        "records": (
            [numbers, np.zeros(128, np.float32), np.zeros(128 * RECORD.itemsize, np.uint8), 120],
            {"grid": 2, "block": 64},
        ),
        "squares": (
            [numbers, np.zeros(2, np.float32), np.zeros(1, np.int32), np.array([100, 0x40000000], np.uint32)],
            {"grid": 2, "block": 64, "shared_bytes": 256},
        ),
        "staged": ([np.arange(512, dtype=np.float16), np.zeros(16, np.float32), 3], {"shared_bytes": 1024}),
    }[name]
    return (SAMPLES / f"{name}.ll").read_text(), arguments, sizes


def kernel_text(parameters, body, rest=""):
    """The body starts on line 3, and may use %tid."""
    return (
        f"define amdgpu_kernel void @kernel({parameters}) {{\n%tid = call i32 @llvm.amdgcn.workitem.id.x()\n"
        f"{body.strip()}\nret void\n}}\n{rest}"
    )


def launch(parameters, body, *arguments, rest="", target="gfx942", block=1, **options):
    return simgpu.parse(kernel_text(parameters, body, rest), target=target).launch(*arguments, block=block, **options)


def evaluate(parameters, body, returned, *arguments, rest="", target="gfx942", **options):
    """Calls a function that returns `%r`, and gives its value in each thread. The body starts on line 2."""
    text = f"define {returned} @f({parameters}) {{\n{body.strip()}\nret {returned} %r\n}}\n{rest}"
    return simgpu.parse(text, target=target, entry="f").launch(*arguments, **options).results[0]


needs_llc = pytest.mark.skipif(not shutil.which("llc-22"), reason="no llc 22")


def machine_code(text, target):
    """What LLVM's backend makes of it, as assembly."""
    command = ["llc-22", "-mtriple=amdgcn-amd-amdhsa", f"-mcpu={target}"]
    done = subprocess.run(command, input=text, capture_output=True, text=True)
    assert not done.returncode, done.stderr
    return done.stdout
