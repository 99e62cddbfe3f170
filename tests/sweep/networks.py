"""`python -m tests.sweep.networks` verifies random networks, and shrinks each failure to a small source.

With the included compiler it also tests LLVM's backend, since each kernel's machine code is held to its own LLVM IR.
A seed draws a few networks for one target. The last line gives the `--first` with which a later run goes on.
"""

import argparse
import re
import sys
import time
from collections import Counter
from itertools import count, islice, product

from hypothesis import HealthCheck, Phase, given, seed, settings

from simgpu.lowering.pipeline import Options
from simgpu.machine.targets import all_targets
from simgpu.testing import network_problems
from simgpu.testing.networks import Network
from simgpu.verify.cases import Case, verify_case
from simgpu.verify.wording import report_lines
from tests.lowering.test_networks import NETWORKS, TARGETS, check_network
from tests.lowering.test_pipeline import assert_right

GENERATIONS = [target.name for target in all_targets() if target.measured]


def search(number, compiler, outcomes, *, examples=4, shrink_seconds=60.0, **choices):
    """The smallest failing problem that the seed leads to, with its report; None if there is none."""
    target, failures, reports, deadline = GENERATIONS[number % len(GENERATIONS)], [], {}, []

    @seed(number)
    @settings(
        max_examples=examples + 1, derandomize=False, database=None, deadline=None,
        phases=[Phase.generate, Phase.shrink], suppress_health_check=list(HealthCheck),
    )  # fmt: skip
    @given(network_problems(target, **choices))
    def attempt(problem):
        """Hypothesis starts every search with the same, simplest example, which is passed over."""
        if problem.source not in reports:
            if not reports or (deadline and time.monotonic() > deadline[0]):
                reports[None] = None
                return
            reports[problem.source] = report = verify_case(Case("network.mlir", problem.source, target, compiler))
            if not deadline:  # what is tried in shrinking does not count
                outcomes[
                    report.verdict if report.verdict != "not run" else re.sub(r"\d+", "N", report.summary)[:160]
                ] += 1
        report = reports[problem.source]
        if report.verdict == "wrong" or report.error:  # the compiler has crashed, or has refused a valid program
            deadline.append(time.monotonic() + shrink_seconds)
            failures.append((problem, report))
            raise AssertionError

    try:
        attempt()
    except AssertionError:
        if not failures:
            raise
    return failures[-1] if failures else None


def check_fixed():
    for name, target in product(NETWORKS, TARGETS):
        check_network(name, target)
        assert_right(Network(NETWORKS[name][0]).source, target, Options())
        print(f"{name} on {target}: equals NumPy, and is right in every stage", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compiler", choices=["simgpu", "iree"], default="simgpu")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--minutes", type=float, default=60, help="after which no further seed is begun")
    parser.add_argument("--shrink-seconds", type=float, default=300, help="for each failure")
    parser.add_argument("--without", nargs="*", default=[], metavar="LAYER", help="such as one with a known bug")
    parser.add_argument("--fixed", action="store_true", help="run the suite's own networks on each target instead")
    given = parser.parse_args()
    if given.fixed:
        return check_fixed()
    end, outcomes, failed = time.monotonic() + 60 * given.minutes, Counter(), False
    for number in count(given.first):
        if found := search(
            number, given.compiler, outcomes, shrink_seconds=given.shrink_seconds, without=given.without
        ):
            print(
                f"seed {number}: {found[0]}", found[0].source, *islice(report_lines(found[1]), 80), sep="\n", flush=True
            )
            failed = True
        if time.monotonic() > end:
            print(*(f"{total:6} {outcome}" for outcome, total in outcomes.most_common()), sep="\n")
            print(f"Go on with --first {number + 1}")
            return failed


if __name__ == "__main__":
    sys.exit(main())
