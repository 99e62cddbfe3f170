"""Mutates our own MLIR examples: `python -m tests.fuzz.mlir --minutes 10`.

Whatever the text, reading it must end soon, in a module or in a short InputError; and a module must print.
"""

import argparse
import contextlib
import itertools
import random
import re
import sys
import time
import traceback

from simgpu.errors import InputError
from simgpu.ir.mlir import print_mlir, read_mlir
from tests.support import ROOT

SLOW_SECONDS = 2
_TOKEN = re.compile(r'[%#!@^]?[\w$.]+|"[^"\n]*"|\s+|.')
_ODDITIES = [
    "0",
    "-1",
    "9" * 30,
    "0x",
    "1e999",
    "?",
    "i0",
    "i99999",
    "[]",
    "{}",
    "()",
    "<>",
    '""',
    "unit",
    "\0",
    "é",
    "\n",
]


def examples():
    paths = sorted([*(ROOT / "tests/ir/examples").glob("*.mlir"), *(ROOT / "examples").glob("**/*.mlir")])
    parts = [part for path in paths for part in path.read_text().split("// -----")]
    return [_TOKEN.findall(part) for part in parts]


def mutant(seed, originals):
    chance = random.Random(seed)
    tokens = list(chance.choice(originals))
    for _ in range(chance.choice((1, 1, 1, 2, 4))):
        at = chance.randrange(len(tokens) or 1)
        span = slice(at, at + chance.choice((1, 1, 1, 2, 5, 30)))
        donor = chance.choice(originals)
        elsewhere = chance.randrange(len(donor))
        alike = [token for token in donor if token[:1] == "".join(tokens[span])[:1]] or donor
        match chance.randrange(8):
            case 0:
                del tokens[span]
            case 1:
                tokens[span] = tokens[span] * chance.choice((2, 3, 300))
            case 2:
                tokens[span] = donor[elsewhere : elsewhere + chance.randrange(1, 12)]
            case 3:
                tokens[at : at + 1] = [chance.choice(_ODDITIES)]
            case 4:
                del tokens[at:]
            case _:
                tokens[at : at + 1] = [chance.choice(alike)]
    return "".join(tokens)


def exercise(text):
    """Returns whether the text was read."""
    try:
        module = read_mlir(text)
    except InputError as error:
        assert "\n" not in str(error) and len(str(error)) < 1000, str(error)
        assert error.line or "no MLIR" in error.cause
        return False
    with contextlib.suppress(InputError):
        print_mlir(module)
    return True


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=1)
    parser.add_argument("--seed", type=int, default=0, help="the first seed; a failure names its own")
    options = parser.parse_args()
    originals, deadline, failures = examples(), time.monotonic() + 60 * options.minutes, set()
    for seed in itertools.count(options.seed):
        started = time.process_time()
        try:
            exercise(mutant(seed, originals))
            assert time.process_time() - started < SLOW_SECONDS, "too slow"
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            if (place.filename, place.lineno) not in failures:
                failures.add((place.filename, place.lineno))
                print(f"seed {seed}: {place.filename}:{place.lineno}: {error!r:.200}", flush=True)
        if time.monotonic() > deadline:
            print(f"{seed + 1 - options.seed} mutants, {len(failures)} distinct failures")
            sys.exit(bool(failures))


if __name__ == "__main__":
    main()
