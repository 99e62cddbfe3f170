"""The two kernels that most bars are measured on, with seeded inputs."""

import json
import os
import subprocess
import sys
from functools import cache

import numpy as np

import simgpu
from benchmarks.harness import SHARED

MATMUL = SHARED / "corpus-large/iree-gfx942-matmul-f16-1024"
MFMA = "v_mfma_f32_16x16x16_f16"


def normal(*shape: int) -> np.ndarray:
    values, random = np.empty(shape, np.float16), np.random.default_rng(sum(shape))
    for rows in np.array_split(values, 64):  # in parts, so that making them does not set the peak of memory
        rows[...] = random.standard_normal(rows.shape, np.float32)
    return values


@cache
def matvec() -> tuple[simgpu.Kernel, list[np.ndarray]]:
    kernel = simgpu.load(SHARED / "samples/matvec-dump.txt", target="gfx942")
    return kernel, [normal(32000, 4096), normal(4096), np.zeros(32000, np.float32)]


@cache
def matmul(stage: str = "gpu.mlir.gz") -> tuple[simgpu.Kernel, list[np.ndarray]]:
    kernel = simgpu.load(MATMUL / stage, target="gfx942")
    return kernel, [normal(1024, 1024), normal(1024, 1024).T.copy(), np.zeros((1024, 1024), np.float32)]


@cache
def interpreter_seconds() -> dict[str, float]:
    """What Triton's interpreter takes for each job."""
    command, environment = [sys.executable, "-m", "benchmarks._triton_interpreter"], {"TRITON_INTERPRET": "1"}
    return json.loads(subprocess.check_output(command, env=os.environ | environment))
