"""Runs a fuzzer's seeds for a while, and counts a traceback, a hang or runaway memory as a failure."""

import argparse
import itertools
import resource
import signal
import sys
import time
import traceback
from collections import Counter

HANG_SECONDS = 20  # of CPU for one mutant, which leaves room for Numba to compile
RUNAWAY_MEGABYTES = 1500


class Hang(BaseException):
    pass


def options(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--minutes", type=float, default=1, help="of CPU")
    parser.add_argument("--seed", type=int, default=0, help="the first seed; a failure names its own")
    return parser


def run(fuzz, options):
    """`fuzz(seed)` says in a word what became of its mutant, or raises."""

    def hang(*_):
        raise Hang

    signal.signal(signal.SIGPROF, hang)
    end, outcomes, places, peak = time.process_time() + 60 * options.minutes, Counter(), set(), 0
    for seed in itertools.takewhile(lambda _: time.process_time() < end, itertools.count(options.seed)):
        try:
            signal.setitimer(signal.ITIMER_PROF, HANG_SECONDS)
            outcome = fuzz(seed)
            before, peak = peak, _peak_megabytes()
            assert peak <= max(before, RUNAWAY_MEGABYTES), f"memory rose to {peak} MB"
        except (Exception, Hang) as error:
            outcome, place = "FAILED", traceback.extract_tb(error.__traceback__)[-1][:2]
            if place not in places:
                places.add(place)
                print(f"seed {seed}: {traceback.format_exc(limit=-3)[-1500:]}", flush=True)
        outcomes[outcome] += 1
    signal.setitimer(signal.ITIMER_PROF, 0)
    counts = ", ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common())
    print(f"{outcomes.total()} mutants: {counts}; {time.process_time():.0f} s of CPU, {peak} MB at most")
    sys.exit(bool(places))


def _peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> (20 if sys.platform == "darwin" else 10)
