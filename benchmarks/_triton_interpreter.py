"""Prints the seconds that Triton's interpreter takes for each everyday job and the matvec, scaled up from a part.

It is a process of its own because `TRITON_INTERPRET` changes Triton as it is imported.
"""

import json
from functools import partial
from math import prod

import numpy as np
import torch
import triton
import triton.language as tl

from benchmarks._everyday_kernels import jobs
from benchmarks.harness import best_times
from benchmarks.workloads import matvec

# The first programs of attention are its shortest, so this flatters the interpreter. It sorts element by element.
PROGRAMS = {"attention": 4, "sort": 1}
MATVEC_ROWS = 200


@triton.jit
def triton_matvec(matrix, vector, out, COLUMNS: tl.constexpr, STEP: tl.constexpr):
    """As the sample does it: a workgroup per row, 512 columns at a time."""
    row = tl.program_id(0)
    total = tl.zeros((STEP,), tl.float32)
    for start in range(0, COLUMNS, STEP):
        columns = start + tl.arange(0, STEP)
        total += tl.load(matrix + row * COLUMNS + columns).to(tl.float32) * tl.load(vector + columns).to(tl.float32)
    tl.store(out + row, tl.sum(total))


def matvec_seconds() -> float:
    _, (matrix, vector, _) = matvec()
    rows, sums = matrix[:MATVEC_ROWS], torch.zeros(MATVEC_ROWS)
    (part,) = best_times(
        partial(triton_matvec[(MATVEC_ROWS,)], *map(torch.from_numpy, (rows, vector)), sums, 4096, 512)
    )
    np.testing.assert_allclose(sums, rows.astype(np.float32) @ vector.astype(np.float32), atol=1e-3)
    return part * len(matrix) / MATVEC_ROWS


if __name__ == "__main__":
    seconds = {"matvec": matvec_seconds()}
    for job in jobs():
        tensors = [torch.from_numpy(each) if isinstance(each, np.ndarray) else each for each in job.arguments]
        programs = PROGRAMS.get(job.name, 32)
        (part,) = best_times(partial(job.kernel[(programs,)], *tensors, **job.constants), rounds=1)
        seconds[job.name] = part * prod(job.grid) / programs
    print(json.dumps(seconds))
