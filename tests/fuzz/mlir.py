"""Mutates MLIR kernels, and reads, prints and runs them: `python -m tests.fuzz.mlir --minutes 10`.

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
from tests.fuzz import edits, harness, operations
from tests.support import ROOT, simgpu_command

_SIBLINGS = (
    "addi subi muli andi ori xori maxsi maxui minsi minui divsi divui remsi remui ceildivsi shli shrsi shrui",
    "addf subf mulf divf remf maximumf minimumf maxnumf minnumf",
    "math.absf math.exp math.exp2 math.log math.sqrt math.rsqrt math.tanh math.erf math.sin math.floor math.roundeven",
    "math.ctlz math.cttz math.ctpop math.absi",
    "math.copysign math.powf math.atan2",
    "complex.mul complex.add complex.div",
    "complex.re complex.im complex.abs",
    "index.add index.sub index.mul index.maxu index.xor",
    "mului_extended mulsi_extended",
    "extsi extui",
    "sitofp uitofp",
    "fptosi fptoui",
    "index_cast index_castui",
    "eq ne slt sle sgt ult ule uge",
    "olt oge one ueq uno",
    "<add> <mul> <maximumf> <minnumf>",
    "<contract> <fast> <nnan> <none>",
    "gpu.thread_id gpu.block_id gpu.global_id",
    "affine.min affine.max",
    "xor up down idx",
    "row_shr row_shl row_ror",
    "true false",
    "f8E4M3FNUZ f8E5M2FNUZ f8E4M3FN",
)
_TYPES = ("f32 f16 bf16 f64", "i32 i16 i64")
_LONGEST_MESSAGE = 1000


@cache
def kernels():
    return edits.seeds("kernels.mlir") + edits.seeds("tensors.mlir")


@cache
def other_texts():
    """Syntax of every kind, and a pass log. They are only damaged."""
    texts = [path.read_text() for path in sorted(ROOT.glob("tests/ir/examples/*.mlir"))]
    options = "--target", "gfx942", "--print-ir-after-all", "-o", os.devnull
    log = simgpu_command("compile", ROOT / "examples/linear_layer.mlir", *options).err
    dumps = re.split("(?=// -----// IR Dump)", log)[1:]
    return [part for text in texts for part in text.split("// -----")] + ["".join(dumps[:3])]


def mutant(chance, originals):
    text, kind = chance.choice(originals), chance.random()
    if kind < 0.45:
        for _ in range(chance.choice((1, 1, 2))):
            text = edits.vary(text, chance, _SIBLINGS, _TYPES)
        return text
    if kind < 0.88:
        module = read_mlir(text)
        if kind < 0.65:
            operations.rewire(module, chance)
        else:
            operations.spoil(*chance.choice(operations.operations_in(module)), chance)
        return print_mlir(module)
    return edits.damage(chance.choice(other_texts()) if kind > 0.96 else text, chance, ("unit",))


def fuzz(seed, originals=None):
    return run(mutant(random.Random(seed), originals or kernels()))


def run(text):
    try:
        module = read_mlir(text)
    except InputError as error:
        assert "\n" not in str(error) and len(str(error)) < _LONGEST_MESSAGE, str(error)
        assert error.line or "no MLIR" in error.cause
        return "unreadable"
    with contextlib.suppress(InputError):
        print_mlir(module)
    options = "--target", "gfx942", "--grid", 1, "--block", 64, "--threads", 1
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, SIMGPU_MAX_STEPS="5000"):
        (path := Path(folder) / "mutant.mlir").write_text(text, "utf-8")
        with mock.patch("simgpu.cli.arrays.MAX_FILLED_BYTES", 1 << 26):  # a mutant may ask for gigabytes
            outcome = simgpu_command("run", path, *options)
    assert len(outcome.err) < _LONGEST_MESSAGE, outcome.err
    return ("ran", "at fault", "refused")[outcome.status]


if __name__ == "__main__":
    parser = harness.options(__doc__)
    parser.add_argument("samples", nargs="*", help="files to mutate instead of our own kernels")
    given = parser.parse_args()
    harness.run(partial(fuzz, originals=[read_text(path) for path in given.samples]), given)
