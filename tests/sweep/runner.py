"""Runs seeded kernels from a real compiler against NumPy, with checks on.

A sweep is a list of families. A family takes a random generator and gives a `Trial`; kernel n of a sweep comes from
family n modulo their number, seeded with n, so any one can be run again alone.
Where a kernel's LLVM IR runs exactly, its code object must give the same bits.
"""

import argparse
import re
import sys
import time
import traceback
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

import simgpu
from tests.amdgcn.kernels import loaded
from tests.native.both import both_tiers

RIGHT, NOT_COMPILED, COMPILER_BUG = "right", "not compiled", "compiler bug"  # none is a failure of simgpu
LLVM_IR, CODE_OBJECT = "kernel.ll", "kernel.hsaco"
SAME_BITS = "with the IR's bits"


class NotCompiled(Exception):
    """The compiler declines the kernel, so there is nothing to run."""


class Compiled(NamedTuple):
    stages: dict[str, str | bytes]  # by file name: the IR, or a code object
    launch: dict  # the sizes that the IR does not hold
    # Runs a stage on the arguments, if that is more than one launch, and gives what was not exact.
    host: Callable[[str | bytes, list], list] | None = None
    source: str = ""  # to be kept beside the stages


class Bug(NamedTuple):
    """A known bug of the compiler. It is blamed for a failure only on one of these three kinds of evidence."""

    name: str
    repair: Callable[[str], str] | None = None  # this edit of the IR cures the failure
    gives: Sequence[np.ndarray] = ()  # the outputs are exactly those that the bug would give, by NumPy
    finding: str = ""  # every finding matches this pattern


@dataclass
class Trial:
    name: str
    target: str
    compile: Callable[[], Compiled]
    arguments: list
    expected: dict[int, np.ndarray]  # by argument
    rtol: float = 0
    atol: float = 0
    # What to compare in place of an output that is not fixed element by element, such as its sorted values.
    views: dict[int, Callable] = field(default_factory=dict)
    bugs: Sequence[Bug] = ()


class Outcome(NamedTuple):
    verdict: str
    detail: str = ""

    @property
    def failed(self):
        return self.verdict not in (RIGHT, NOT_COMPILED, COMPILER_BUG)


class Result(NamedTuple):
    """Of running one stage."""

    failure: Outcome | None  # if it did not run to its end
    outputs: dict[int, np.ndarray] | None = None
    exact: bool = False


def trial_of(families, number):
    return families[number % len(families)](np.random.default_rng(number))


def choose(rng, *options):
    return options[rng.integers(len(options))]


def kernel_of(code, **options):
    """From a stage: IR, or a code object."""
    return loaded(code, **options) if isinstance(code, bytes) else simgpu.parse(code, **options)


def run_trial(trial, keep=None, stages=""):
    """The first failure, if any, of the stages whose names match `stages`. `keep` is a folder for them all."""
    try:
        compiled = trial.compile()
    except NotCompiled as error:
        return Outcome(NOT_COMPILED, str(error))
    for file, code in ({"source.txt": compiled.source} | compiled.stages).items() if keep else ():
        keep.mkdir(parents=True, exist_ok=True)
        (keep / file).write_bytes(code if isinstance(code, bytes) else code.encode())
    results, blamed = {}, None
    for file, code in compiled.stages.items():
        if not re.search(stages, file):
            continue
        results[file] = result = _run_stage(trial, code, compiled)
        if (outcome := _judge(trial, result)).failed:
            bug = next((bug for bug in trial.bugs if _explains(bug, result, trial, code, compiled)), None)
            if bug is None:
                return Outcome(outcome.verdict, f"{file}: {outcome.detail}")
            blamed = blamed or Outcome(COMPILER_BUG, f"{bug.name}; {file}: {outcome.detail}")
    before, after = results.get(LLVM_IR), results.get(CODE_OBJECT)
    if before and after and before.exact and not after.failure:
        if difference := _difference(after.outputs, before.outputs, _other_bits):
            return Outcome("unlike the IR", f"{CODE_OBJECT}: {difference}")
        return blamed or Outcome(RIGHT, SAME_BITS)
    return blamed or Outcome(RIGHT)


def _explains(bug, result, trial, code, compiled):
    if bug.finding:
        verdict, detail = _judge(trial, result)
        return verdict == "finding" and all(re.search(bug.finding, line) for line in detail.split("\n"))
    if not bug.repair:
        return not _judge(replace(trial, expected=dict(zip(trial.expected, bug.gives))), result).failed
    if isinstance(code, bytes):  # it cannot be edited, so it must go wrong just as its IR does
        code = compiled.stages[LLVM_IR]
        before = _run_stage(trial, code, compiled)
        if result.failure or before.failure or _difference(result.outputs, before.outputs, _other_bits):
            return False
    return not _judge(trial, _run_stage(trial, bug.repair(code), compiled)).failed


def _run_stage(trial, code, compiled):
    arguments = [each.copy() if isinstance(each, np.ndarray) else each for each in trial.arguments]
    try:
        if compiled.host:
            inexact = compiled.host(code, arguments)
        else:
            inexact = kernel_of(code, target=trial.target).launch(*arguments, **compiled.launch).fidelity
    except simgpu.InputError as error:
        return Result(Outcome("refused", str(error)))
    except simgpu.KernelFault as error:
        return Result(Outcome("finding", "\n".join(f"line {f.line}: {f.kind}: {f.message}" for f in error.findings)))
    except Exception as error:  # one crash must not end the sweep
        return Result(Outcome("crash", f"{error!r} in {traceback.extract_tb(error.__traceback__)[-1]}"))
    outputs = {
        at: trial.views.get(at, np.asarray)(arguments[at]).reshape(expected.shape)
        for at, expected in trial.expected.items()
    }
    return Result(None, outputs, exact=not inexact)


def _judge(trial, result):
    def too_far(got, expected):
        if expected.dtype.kind in "biu":
            return got != expected
        wide, reference = got.astype(np.float64), expected.astype(np.float64)
        return ~np.isclose(wide, reference, rtol=trial.rtol, atol=trial.atol, equal_nan=True)

    if result.failure:
        return result.failure
    difference = _difference(result.outputs, trial.expected, too_far)
    return Outcome("wrong", difference) if difference else Outcome(RIGHT)


def _other_bits(got, expected):
    """IR leaves open which NaN an operation gives."""
    bits = f"u{got.itemsize}"
    return (got.view(bits) != expected.view(bits)) & ((got == got) | (expected == expected))


def _difference(outputs, references, differs):
    """In words, or None."""
    for position, expected in references.items():
        if (wrong := differs(got := outputs[position], expected)).any():
            at = tuple(map(int, np.argwhere(wrong)[0]))
            return f"arg{position}{list(at)} is {got[at]}, not {expected[at]}; {wrong.sum()} of {wrong.size} differ"
    return None


def argument_parser(count):
    parser = argparse.ArgumentParser(description="Runs seeded kernels from a real compiler against NumPy.")
    parser.add_argument("--first", type=int, default=0, help="the number of the first kernel")
    parser.add_argument("--count", type=int, default=count, help="how many kernels")
    parser.add_argument("--only", default="", help="run only those whose number, target and name match this pattern")
    parser.add_argument("--stages", default="", help="run only the stages that match this pattern, such as hsaco")
    parser.add_argument("--both-tiers", action="store_true", help="run each launch in both tiers, and compare them")
    parser.add_argument("--keep", type=Path, help="write each kernel's stages under this folder")
    return parser


def sweep(families, options):
    """Exits with 1 on any refusal, finding, wrong value or crash."""
    outcomes, launches = [], Counter()
    for number in range(options.first, options.first + options.count):
        trial, start = trial_of(families, number), time.perf_counter()
        if re.search(options.only, f"{number} {trial.target} {trial.name}"):
            with both_tiers() if options.both_tiers else nullcontext(Counter()) as counts:
                outcome = run_trial(trial, options.keep and options.keep / str(number), options.stages)
            outcomes.append(outcome)
            launches += counts
            seconds, detail = time.perf_counter() - start, " ".join(outcome.detail.split())[:300]
            print(
                f"{number} {trial.target} {trial.name} {seconds:.1f}s: {outcome.verdict} {detail}".strip(), flush=True
            )
    print(", ".join(f"{n} {verdict}" for verdict, n in Counter(outcome.verdict for outcome in outcomes).most_common()))
    print(f"{outcomes.count((RIGHT, SAME_BITS))} code objects are {RIGHT} {SAME_BITS}")
    if launches:
        print(f"the native tier finished {launches['finished']} launches, and left {launches['left']}")
    sys.exit(any(outcome.failed for outcome in outcomes))
