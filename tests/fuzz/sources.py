"""Mutates functions on tensors, for the NumPy reference and the included compiler: `python -m tests.fuzz.sources`.

Either may refuse a mutant. What the compiler makes of one must run, and agree with the reference.
"""

import contextlib
import os
import random
import tempfile
from functools import cache
from pathlib import Path

from simgpu.errors import InputError
from simgpu.frontends.mlir.symbols import find_entry
from simgpu.ir.mlir import read_mlir
from simgpu.machine.targets import find_target
from simgpu.verify import reference
from simgpu.verify.trials import seeded_trials
from tests.fuzz import edits, harness
from tests.fuzz.mlir import mutant
from tests.support import simgpu_command


@cache
def functions():
    return edits.seeds("tensors.mlir")


def fuzz(seed):
    return run(mutant(random.Random(seed), functions()))


def run(text):
    try:
        module = read_mlir(text)
        function = find_entry(module, None)
    except InputError:
        return "unreadable"
    outcome = "refused"
    with contextlib.suppress(InputError):
        seeded_trials(reference.Source(function, module), reference.Tolerance(find_target("gfx942")), seed=0)
        outcome = "evaluated"
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "mutant.mlir").write_text(text, "utf-8")
        if simgpu_command("compile", path, "--target", "gfx942", "-o", os.devnull).status or outcome == "refused":
            return outcome
        verdict = simgpu_command("verify", path, "--target", "gfx942", "--jobs", 1)
    assert verdict.status != 1 and "bug in simgpu" not in verdict.out + verdict.err, verdict.out + verdict.err
    return "verified" if verdict.status == 0 else outcome


if __name__ == "__main__":
    harness.run(fuzz, harness.options(__doc__).parse_args())
