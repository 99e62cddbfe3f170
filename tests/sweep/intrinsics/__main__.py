import argparse
import re
import sys
from collections import defaultdict

from tests.sweep.intrinsics.comparing import MACHINES, outcomes
from tests.sweep.intrinsics.listing import SPARSE, intrinsics

parser = argparse.ArgumentParser(description="Counts the intrinsics that run, and compares each with its machine code.")
parser.add_argument("--only", default="", help="a pattern for the intrinsics' names")
parser.add_argument("--on", default="", help="a pattern for the targets and wave sizes, such as gfx1201/64")
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--quick", action="store_true", help="do not ask the backend about what is refused")
options = parser.parse_args()

chosen, verdicts = [each for each in intrinsics() if re.search(options.only, each.name)], defaultdict(list)
for target, wave in MACHINES:
    if re.search(options.on, f"{target}/{wave}"):
        for outcome in outcomes(chosen, target, wave, seed=options.seed, probe=not options.quick):
            verdicts[outcome.verdict].append(outcome)

names = {verdict: {each.intrinsic for each in verdicts[verdict]} for verdict in ("agrees", "refused", "FAILS")}
compiled, running = set().union(*names.values()), names["agrees"] - names["FAILS"]
for kind, is_sparse in (("compute", False), ("sparse matrix", True)):
    counts = (sum(bool(SPARSE.match(name)) == is_sparse for name in each) for each in (running, compiled))
    print("{} of {} {} intrinsics run, and agree with their machine code".format(*counts, kind))
print("not modelled:", ", ".join(sorted(names["refused"] - running)) or "none")
for name in sorted(names["refused"] & running):
    refusals = [each for each in verdicts["refused"] if each.intrinsic == name]
    print(f"refused in part: {name} on {', '.join(each.where for each in refusals)}: {refusals[0].cause}")
for each in verdicts["FAILS"]:
    print(f"FAILS: {each.intrinsic} on {each.where}: {each.cause}")
sys.exit(bool(verdicts["FAILS"]))
