import argparse
import re
import signal
from collections import Counter, defaultdict
from contextlib import suppress
from itertools import cycle
from random import Random
from tempfile import TemporaryDirectory

from tests.sweep.planted import NAMED, __doc__, kernels, try_a_fault

PATIENCE = 20  # seconds of CPU, since a fault may make a loop endless


class Impatient(BaseException):
    pass


def give_up(*_):
    raise Impatient


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("pattern", nargs="?", default="", help="of the kernels' names")
parser.add_argument("--corpus", action="store_true", help="take the kernels from ../shared")
parser.add_argument("--count", type=int, default=30, help="of faults")
parser.add_argument("--seed", type=int, default=0)
options = parser.parse_args()

by_compiler = defaultdict(list)
for subject in kernels.corpus() if options.corpus else map(kernels.transpose, kernels.TARGETS):
    if re.search(options.pattern, subject.name):
        by_compiler[re.match("[a-z]+", subject.name)[0]].append(subject)
random, total, compilers = Random(options.seed), Counter(), cycle(by_compiler.values())
signal.signal(signal.SIGVTALRM, give_up)
with TemporaryDirectory() as folder:
    while by_compiler and total.total() < options.count:
        subject, planted = random.choice(next(compilers)), None
        signal.setitimer(signal.ITIMER_VIRTUAL, PATIENCE)
        with suppress(Impatient):
            planted = try_a_fault(subject, Random(random.random()), folder)
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        if planted:
            total[planted.outcome] += 1
            changed = planted.text.split("\n")[planted.line - 1].strip()
            said = f"; it said {planted.said.line}" if planted.said and planted.outcome != NAMED else ""
            print(
                f"{subject.name}:{planted.line}: wrong {planted.kind} in `{changed}`: {planted.outcome}{said}",
                flush=True,
            )
for outcome, count in total.most_common():
    print(f"{count:5} {outcome}")
