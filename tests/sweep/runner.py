"""Runs seeded kernels from a real compiler against NumPy, with checks on.

A sweep is a list of families. A family takes a random generator and gives a `Trial`; kernel n of a sweep comes from
family n modulo their number, seeded with n, so any one can be run again alone.
"""

import argparse
import re
import sys
import time
import traceback
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

import simgpu
from tests.amdgcn.kernels import loaded

RIGHT, NOT_COMPILED, COMPILER_BUG = "right", "not compiled", "compiler bug"  # none is a failure of simgpu


class NotCompiled(Exception):
    """The compiler declines the kernel, so there is nothing to run."""


class Compiled(NamedTuple):
    stages: dict[str, str | bytes]  # by file name: the IR, or a code object
    launch: dict  # the sizes that the IR does not hold
    host: Callable[[str, list], None] | None = None  # runs a stage on the arguments, if that is more than one launch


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


def trial_of(families, number):
    return families[number % len(families)](np.random.default_rng(number))


def choose(rng, *options):
    return options[rng.integers(len(options))]


def run_trial(trial, keep=None):
    """The first stage's failure, if any. `keep` is a folder for the IR."""
    try:
        compiled = trial.compile()
    except NotCompiled as error:
        return Outcome(NOT_COMPILED, str(error))
    for file, text in compiled.stages.items() if keep else ():
        keep.mkdir(parents=True, exist_ok=True)
        (keep / file).write_bytes(text if isinstance(text, bytes) else text.encode())
    blamed = None
    for file, text in compiled.stages.items():
        if isinstance(text, bytes) and blamed:  # the backend was given what is known to be wrong
            break
        if (outcome := _run_stage(trial, text, compiled)).failed:
            bug = next((bug for bug in trial.bugs if _explains(bug, outcome, trial, text, compiled)), None)
            if bug is None:
                return Outcome(outcome.verdict, f"{file}: {outcome.detail}")
            blamed = blamed or Outcome(COMPILER_BUG, f"{bug.name}; {file}: {outcome.detail}")
    return blamed or Outcome(RIGHT)


def _explains(bug, outcome, trial, text, compiled):
    if bug.finding:
        return outcome.verdict == "finding" and all(re.search(bug.finding, line) for line in outcome.detail.split("\n"))
    if bug.repair:
        return isinstance(text, str) and not _run_stage(trial, bug.repair(text), compiled).failed
    return not _run_stage(replace(trial, expected=dict(zip(trial.expected, bug.gives))), text, compiled).failed


def _run_stage(trial, text, compiled):
    arguments = [each.copy() if isinstance(each, np.ndarray) else each for each in trial.arguments]
    try:
        if compiled.host:
            compiled.host(text, arguments)
        else:
            (loaded(text) if isinstance(text, bytes) else simgpu.parse(text, target=trial.target)).launch(
                *arguments, **compiled.launch
            )
    except simgpu.InputError as error:
        return Outcome("refused", str(error))
    except simgpu.KernelFault as error:
        return Outcome("finding", "\n".join(f"line {f.line}: {f.kind}: {f.message}" for f in error.findings))
    except Exception as error:  # one crash must not end the sweep
        return Outcome("crash", f"{error!r} in {traceback.extract_tb(error.__traceback__)[-1]}")
    for position, expected in trial.expected.items():
        got = trial.views.get(position, np.asarray)(arguments[position]).reshape(expected.shape)
        if expected.dtype.kind in "biu":
            wrong = got != expected
        else:
            wide, reference = got.astype(np.float64), expected.astype(np.float64)
            wrong = ~np.isclose(wide, reference, rtol=trial.rtol, atol=trial.atol, equal_nan=True)
        if wrong.any():
            at = tuple(map(int, np.argwhere(wrong)[0]))
            count = f"{wrong.sum()} of {wrong.size} differ"
            return Outcome("wrong", f"arg{position}{list(at)} is {got[at]}, not {expected[at]}; {count}")
    return Outcome(RIGHT)


def argument_parser(count):
    parser = argparse.ArgumentParser(description="Runs seeded kernels from a real compiler against NumPy.")
    parser.add_argument("--first", type=int, default=0, help="the number of the first kernel")
    parser.add_argument("--count", type=int, default=count, help="how many kernels")
    parser.add_argument("--only", default="", help="run only those whose number, target and name match this pattern")
    parser.add_argument("--keep", type=Path, help="write each kernel's IR under this folder")
    return parser


def sweep(families, options):
    """Exits with 1 on any refusal, finding, wrong value or crash."""
    outcomes = []
    for number in range(options.first, options.first + options.count):
        trial, start = trial_of(families, number), time.perf_counter()
        if re.search(options.only, f"{number} {trial.target} {trial.name}"):
            outcomes.append(outcome := run_trial(trial, options.keep and options.keep / str(number)))
            seconds, detail = time.perf_counter() - start, " ".join(outcome.detail.split())[:300]
            print(
                f"{number} {trial.target} {trial.name} {seconds:.1f}s: {outcome.verdict} {detail}".strip(), flush=True
            )
    print(", ".join(f"{n} {verdict}" for verdict, n in Counter(outcome.verdict for outcome in outcomes).most_common()))
    sys.exit(any(outcome.failed for outcome in outcomes))
