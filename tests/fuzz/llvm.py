"""Mutates kernels in LLVM IR, and runs them: `python -m tests.fuzz.llvm --minutes N`.

A mutant may run, be refused or be found at fault. It must not crash, hang or get a long message.
"""

import os
import random
import re
from functools import cache
from unittest import mock

import numpy as np

import simgpu
from tests.fuzz import edits, harness
from tests.llvm.support import sample

_SIBLINGS = (
    "add sub mul and or xor",
    "udiv sdiv urem srem shl lshr ashr",
    "fadd fsub fmul fdiv frem",
    "sext zext",
    "uitofp sitofp",
    "eq ne slt sle sgt ult ugt uge",
    "olt oge one ueq uno",
    "nsw nuw",
    "contract fast nnan afn",
    "smax smin umax umin sadd.sat usub.sat",
    "ctlz cttz abs",
    "fshl fshr",
    "uadd ssub smul umul",
    "bswap bitreverse ctpop",
    "sqrt fabs floor rint exp2 log2 sin canonicalize",
    "maxnum minnum maximum copysign pow",
    "fmuladd fma",
    "rcp rsq fract",
    "memcpy memmove",
    "monotonic seq_cst acquire",
    "bpermute permute",
    "sdot4 udot4 sdot8",
    "true false",
    "zeroinitializer poison undef",
)
_TYPES = ("float half double", "i32 i16 i64", "i8 i1 i4 i16")
_ODD_TYPES = ("i1", "i3", "i64", "i128", "half", "double", "ptr", "ptr addrspace(7)", "{}", "[2 x i8]", "<3 x i32>")
_ODDITIES = (*_ODD_TYPES, "poison", "null", "0xK00", "void", "label", "[99999999999 x i64]", "<99999999 x i8>")
_TYPE = r"<\d+ x \w+>|\bptr(?: addrspace\(\d\))?|\b(?:i\d+|half|float)\b"
_TYPED_VALUE = re.compile(rf"({_TYPE}) (%\w+|-?\d[\d.]*)")
_LONGEST_MESSAGE = 400


@cache
def kernels():
    return edits.seeds("kernels.ll")


def _rewire(text, chance):
    """Uses another value that was used before with the same type."""
    *earlier, use = list(_TYPED_VALUE.finditer(text))[: chance.randrange(4, 50)]
    other = chance.choice([found[2] for found in earlier if found[1] == use[1]] or [use[2]])
    return text[: use.start(2)] + other + text[use.end(2) :]


def _spoil(text, chance):
    """Changes the type of an operand or a result, or the number of a call's arguments."""
    odd = chance.choice(_ODD_TYPES)
    operand = chance.choice(list(_TYPED_VALUE.finditer(text)))
    found, new = chance.choice(
        (
            (operand, f"{odd} zeroinitializer"),
            (operand, f"{operand[0]}, {operand[0]}"),
            (chance.choice(list(re.finditer(_TYPE, text))), odd),
            (chance.choice(list(re.finditer(rf", (?:{_TYPE}) [^,()\n]+", text))), ""),
        )
    )
    spoiled = text[: found.start()] + new + text[found.end() :]
    # Later lines would refuse a changed result before its own line is verified.
    end = spoiled.index("\n", found.start())
    return spoiled if chance.random() < 0.5 else spoiled[:end] + "\n  ret void\n}\n"


def mutate(text, chance):
    kind = chance.random()
    if kind < 0.5:
        return edits.vary(text, chance, _SIBLINGS, _TYPES)
    if kind < 0.68:
        return _rewire(text, chance)
    return _spoil(text, chance) if kind < 0.88 else edits.damage(text, chance, _ODDITIES)


def fuzz(seed):
    chance = random.Random(seed)
    if chance.random() < 0.1:
        text, arguments, sizes = sample(chance.choice(("records", "squares", "staged")))
        return run(mutate(text, chance), arguments, **sizes, check=seed % 4 > 0)
    return run(mutate(chance.choice(kernels()), chance), block=64, check=seed % 4 > 0)


def run(text, arguments=None, **options):
    arguments = arguments or [np.arange(4096, dtype=np.uint8) % 3, np.zeros(4096, np.uint8), 3]
    try:
        with mock.patch.dict(os.environ, SIMGPU_MAX_STEPS="5000"):
            simgpu.parse(text, target="gfx942").launch(*arguments, **options)
    except simgpu.KernelFault:
        return "at fault"
    except simgpu.InputError as error:
        assert len(str(error)) <= _LONGEST_MESSAGE, str(error)
        return "refused"
    return "ran"


if __name__ == "__main__":
    harness.run(fuzz, harness.options(__doc__).parse_args())
