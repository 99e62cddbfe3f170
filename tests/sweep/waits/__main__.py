import argparse
import re
import sys
from collections import Counter

from tests.corpus import cases
from tests.sweep.waits import MISSED, __doc__, kernels, sweep

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("pattern", nargs="?", default="", help="of the kernels' names")
parser.add_argument("--corpus", action="store_true", help="take the kernels from ../shared")
parser.add_argument("--quick", action="store_true", help="run late only what is not reported")
options = parser.parse_args()

if options.corpus:
    chosen = (case for case in (*cases(), *cases("corpus-clang")) if re.search(options.pattern, str(case)))
    subjects = (kernels.Subject(str(case), case.load("kernel.hsaco.gz"), case.arguments, case.sizes) for case in chosen)
else:
    subjects = (kernels.subject(*name) for name in kernels.names() if re.search(options.pattern, "-".join(name)))
total = Counter()
for subject in subjects:
    total += (tally := sweep(subject, thorough=not options.quick))
    print(f"{subject.name}: {tally.total()} kernels", flush=True)
for (how, outcome), count in sorted(total.items()):
    print(f"{count:5} {how}: {outcome}")
sys.exit(any(outcome == MISSED for _, outcome in total))
