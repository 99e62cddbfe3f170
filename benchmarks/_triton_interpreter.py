"""Prints the seconds that Triton's interpreter takes for each everyday job, scaled up from a few of its programs.

It is a process of its own because `TRITON_INTERPRET` changes Triton as it is imported.
"""

import json
from functools import partial
from math import prod

import numpy as np
import torch

from benchmarks._everyday_kernels import jobs
from benchmarks.harness import best_times

# The first programs of attention are its shortest, so this flatters the interpreter. It sorts element by element.
PROGRAMS = {"attention": 4, "sort": 1}

if __name__ == "__main__":
    seconds = {}
    for job in jobs():
        tensors = [torch.from_numpy(each) if isinstance(each, np.ndarray) else each for each in job.arguments]
        programs = PROGRAMS.get(job.name, 32)
        (part,) = best_times(partial(job.kernel[(programs,)], *tensors, **job.constants), rounds=1)
        seconds[job.name] = part * prod(job.grid) / programs
    print(json.dumps(seconds))
