"""Mutates our own MLIR examples, and reads, prints and runs them: `python -m tests.fuzz.mlir --minutes 10`.

Whatever the text, `simgpu run` must end soon, in a report or a short message; and a module that reads must print.
"""

import contextlib
import os
import random
import re
import tempfile
from functools import cache, partial
from pathlib import Path
from unittest import mock

from simgpu.errors import InputError
from simgpu.ir.mlir import print_mlir, read_mlir
from simgpu.ir.source import read_text
from tests.fuzz import harness
from tests.support import ROOT, simgpu_command

_TOKEN = re.compile(r'[%#!@^]?[\w$.]+|"[^"\n]*"|\s+|.')
_ODDITIES = (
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
)
_NUMBERS = ("0", "1", "3", "-1", "64", "65536", "1000000", "2147483648", "9223372036854775807")
_LONGEST_MESSAGE = 1000


@cache
def examples():
    """Syntax of every kind; kernels; and the included compiler's stages, alone and as a log."""
    patterns = "tests/ir/examples/*.mlir", "examples/*.mlir", "traces/*/*.mlir"
    texts = [path.read_text() for pattern in patterns for path in sorted(ROOT.glob(pattern))]
    options = "--target", "gfx942", "--print-ir-after-all", "-o", os.devnull
    log = simgpu_command("compile", ROOT / "examples/linear_layer.mlir", *options).err
    dumps = re.split("(?=// -----// IR Dump)", log)[1:]
    texts = [part for text in texts for part in text.split("// -----")] + dumps[:4] + ["".join(dumps[:3])]
    return [_TOKEN.findall(text) for text in texts]


def mutant(seed, originals):
    chance = random.Random(seed)
    tokens = list(chance.choice(originals))
    for _ in range(chance.choice((1, 1, 1, 2, 4))):
        at = chance.randrange(len(tokens) or 1)
        span = slice(at, at + chance.choice((1, 1, 1, 2, 5, 30)))
        donor = chance.choice(originals)
        elsewhere = chance.randrange(len(donor))
        alike = [token for token in donor if token[:1] == "".join(tokens[span])[:1]] or donor
        match chance.randrange(11):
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
            case 5 | 6 | 7 if sized := [token for token in tokens if re.search(r"\d", token) and token[0] != "%"]:
                old = chance.choice(sized)  # perhaps everywhere, which keeps types in agreement
                digits = chance.choice(list(re.finditer(r"\d+", old)))
                new = old[: digits.start()] + chance.choice(_NUMBERS) + old[digits.end() :]
                tokens = [new if token == old and (seed % 2 or chance.random() < 0.3) else token for token in tokens]
            case _:
                tokens[at : at + 1] = [chance.choice(alike)]
    return "".join(tokens)


def fuzz(seed, originals=None):
    text = mutant(seed, originals or examples())
    try:
        module = read_mlir(text)
    except InputError as error:
        assert "\n" not in str(error) and len(str(error)) < _LONGEST_MESSAGE, str(error)
        assert error.line or "no MLIR" in error.cause
        return "unreadable"
    with contextlib.suppress(InputError):
        print_mlir(module)
    options = ["--only-workgroups", 0, "--threads", 1]
    options += ["--target", "gfx942"] * ('"gfx' not in text) + ["--grid", 2, "--block", 64] * (seed % 3 == 0)
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, SIMGPU_MAX_STEPS="5000"):
        (path := Path(folder) / "mutant.mlir").write_text(text, "utf-8")
        with mock.patch("simgpu.cli.arrays.MAX_FILLED_BYTES", 1 << 26):  # a mutant may ask for gigabytes
            outcome = simgpu_command("run", path, *options)
    assert len(outcome.err) < _LONGEST_MESSAGE, outcome.err
    return ("ran", "at fault", "refused")[outcome.status]


if __name__ == "__main__":
    parser = harness.options(__doc__)
    parser.add_argument("samples", nargs="*", help="files to mutate instead of our examples")
    given = parser.parse_args()
    harness.run(partial(fuzz, originals=[_TOKEN.findall(read_text(path)) for path in given.samples]), given)
