"""Compiles many kernels at a time, and compares each one's two runs."""

import subprocess
import tempfile
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np

import simgpu
from simgpu.machine.targets import all_targets
from tests.sweep.intrinsics.calls import calls_of
from tests.sweep.intrinsics.kernels import FLOATS, LDS_VARIABLE, SLOT, THREADS, element_of, inputs, kernel_for
from tests.sweep.intrinsics.listing import SPARSE

MACHINES = [(target, wave) for target in all_targets() if target.measured for wave in target.wave_sizes]
_AT_A_TIME = 40  # each kernel is loaded from the code object anew, so that must not be large


class Outcome(NamedTuple):
    intrinsic: str
    where: str
    verdict: str  # agrees, refused, absent (the backend refuses it too) or FAILS
    cause: str = ""


def outcomes(intrinsics, target, wave, *, seed=0, probe=True):
    """Without `probe`, the backend is not asked about what simgpu refuses, and that is left out."""
    pending, numbers, where = [], count(), f"{target}/{wave}"
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "kernels.o")
        for intrinsic in intrinsics:
            try:
                calls = calls_of(intrinsic.name, target, wave)
            except simgpu.InputError:  # a sparse WMMA of another target, whose types we do not know
                continue
            for call in calls:
                kernel = kernel_for(intrinsic, call, f"k{next(numbers)}", target, wave)
                random = np.random.default_rng([seed, *intrinsic.name.encode()])
                arrays = _arrays(kernel, random, edges=not SPARSE.match(intrinsic.name))
                label = f"{where} {call.types} {call.arguments}".strip()
                try:
                    wanted = _run(simgpu.parse(LDS_VARIABLE + kernel.text, target=target.name), arrays, wave)
                    pending.append((intrinsic.name, label, kernel, arrays, wanted))
                except simgpu.InputError as error:
                    if probe:
                        verdict = "absent" if _compile([kernel], target, wave, path) else "refused"
                        yield Outcome(intrinsic.name, label, verdict, error.cause)
                except simgpu.Error as error:
                    yield Outcome(intrinsic.name, label, "FAILS", f"in IR: {error}")
        for start in range(0, len(pending), _AT_A_TIME):
            yield from _compared(pending[start : start + _AT_A_TIME], target, wave, path)


def _compared(cases, target, wave, path):
    if error := _compile([case[2] for case in cases], target, wave, path):
        if len(cases) == 1:
            yield Outcome(*cases[0][:2], "FAILS", f"it runs, but the backend says: {error}")
        else:
            yield from _compared(cases[::2], target, wave, path)
            yield from _compared(cases[1::2], target, wave, path)
        return
    for name, label, kernel, arrays, wanted in cases:
        try:
            cause = _difference(kernel, wanted, _run(simgpu.load(path, entry=kernel.name), arrays, wave))
        except simgpu.Error as error:
            cause = f"in machine code: {error}"
        yield Outcome(name, label, "FAILS" if cause else "agrees", cause)


def _compile(kernels, target, wave, path):
    """Gives the backend's complaint, if it has one."""
    command = ["llc-22", "-mtriple=amdgcn-amd-amdhsa", f"-mcpu={target}", f"-mattr=+wavefrontsize{wave}"]
    command += ["-filetype=obj", "-disable-symbolication", "-o", path]
    text = LDS_VARIABLE + "".join(kernel.text for kernel in kernels)
    done = subprocess.run(command, input=text, capture_output=True, text=True)
    return (done.stderr.strip()[:200] or "it fails") if done.returncode else ""


def _arrays(kernel, random, *, edges):
    memory = random.normal(0, 3, 3 * THREADS * 4).astype(np.float32).view(np.uint8)
    return inputs(kernel.loaded, random, edges=edges), np.zeros((THREADS, SLOT), np.uint8), memory


def _run(program, arrays, wave):
    """Gives what it wrote. Both runs have the same arrays, and so the same addresses."""
    before = [each.copy() for each in arrays]
    try:
        program.launch(*arrays, 0x1234, grid=1, block=THREADS, wave=wave)
        return [each.copy() for each in arrays[1:]]
    finally:
        for array, old in zip(arrays, before):
            array[...] = old


def _difference(kernel, wanted, got):
    """Any NaN stands for any other, since the backend may swap operands."""
    for name, ours, theirs in zip(("the result", "memory"), wanted, got):
        differs = ours != theirs
        if dtype := FLOATS.get(element_of(kernel.result)):
            with np.errstate(invalid="ignore"):
                both = np.isnan(ours.view(dtype)) & np.isnan(theirs.view(dtype))
            differs &= ~both.repeat(np.dtype(dtype).itemsize, axis=-1)
        if differs.any():
            first = np.flatnonzero(differs)[0] // 4 * 4
            words = (f"{each.ravel()[first : first + 4].view(np.uint32)[0]:#010x}" for each in (ours, theirs))
            return "{} differs at byte {}: {} in IR, {} in machine code".format(name, first, *words)
    return ""
