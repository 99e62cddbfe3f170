"""`python -m tests.sweep.networks` verifies random networks, and shrinks each failure to a small source.

With the included compiler it also tests LLVM's backend, since each kernel's machine code is held to its own LLVM IR.
A seed draws a few networks for one target. The last line gives the `--first` with which a later run goes on.
"""

import argparse
import math
import re
import sys
import time
import traceback
from collections import Counter
from contextlib import suppress
from itertools import count

from hypothesis import HealthCheck, Phase, given, seed, settings

from simgpu.machine.targets import all_targets
from simgpu.testing import network_problems
from simgpu.verify.cases import Case, verify_case
from simgpu.verify.report import Verdict
from simgpu.verify.wording import report_lines

GENERATIONS = [target.name for target in all_targets() if target.measured]


def _verified(problem, compiler):
    case = Case("network.mlir", problem.source, problem.target, compiler)
    try:
        return verify_case(case)
    except Exception:  # a bug of ours is shrunk like any other
        return case.crashed(traceback.format_exc())


def _fails(report):
    """An error means that the compiler has died, or has refused a valid program."""
    return report.verdict in (Verdict.WRONG, Verdict.CRASHED) or bool(report.error)


def search(number, compiler, outcomes, *, examples=4, shrink_seconds=60.0, **choices):
    """The smallest failing problem that the seed leads to, with its report; None if there is none.

    `outcomes` counts the networks that are drawn, and not those that are tried in shrinking.
    """
    reports, smallest, calls, deadline = {}, None, count(), math.inf

    @seed(number)
    @settings(
        max_examples=examples + 1, derandomize=False, database=None, deadline=None,
        phases=[Phase.generate, Phase.shrink], suppress_health_check=list(HealthCheck),
    )  # fmt: skip
    @given(network_problems(GENERATIONS[number % len(GENERATIONS)], **choices))
    def attempt(problem):
        nonlocal smallest, deadline
        if problem.source not in reports:
            if next(calls) == 0 or time.monotonic() > deadline:  # each search starts with the same, simplest network
                return
            reports[problem.source] = report = _verified(problem, compiler)
            if smallest is None:
                outcomes[
                    re.sub(r"\d+", "N", report.summary)[:160] if report.verdict is Verdict.NOT_RUN else report.verdict
                ] += 1
        if _fails(reports[problem.source]):
            smallest, deadline = (problem, reports[problem.source]), min(deadline, time.monotonic() + shrink_seconds)
            raise AssertionError

    with suppress(AssertionError):
        attempt()
    return smallest


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compiler", choices=["simgpu", "iree"], default="simgpu")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--minutes", type=float, default=60, help="after which no further seed is begun")
    parser.add_argument("--shrink-seconds", type=float, default=300, help="for each failure")
    parser.add_argument("--without", nargs="*", default=[], metavar="LAYER", help="such as one with a known bug")
    given = parser.parse_args(arguments)
    end, outcomes, failed = time.monotonic() + 60 * given.minutes, Counter(), False
    for number in count(given.first):
        found = search(number, given.compiler, outcomes, shrink_seconds=given.shrink_seconds, without=given.without)
        if found:
            problem, report = found
            lines = (line for line in report_lines(report) if "  right  " not in line)
            print(f"seed {number}: {problem}", problem.source, *lines, sep="\n", flush=True)
            failed = True
        if time.monotonic() > end:
            print(*(f"{total:6} {outcome}" for outcome, total in outcomes.most_common()), sep="\n")
            print(f"Go on with --first {number + 1}")
            return failed


if __name__ == "__main__":
    sys.exit(main())
