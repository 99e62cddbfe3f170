"""Mutates the samples of LLVM IR, and runs them: `python -m tests.fuzz.llvm --minutes N`.

A mutant may run, be refused or be found at fault. It must not crash, hang or get a long message.
"""

import os
import random
import re
from unittest import mock

import simgpu
from tests.fuzz import harness
from tests.llvm.support import sample

_TOKEN = re.compile(r'[%@!#]?[-\w.]+|"[^"\n]*"|\S')
_ODD_TOKENS = (
    *("0", "-1", "2147483648", "99999999999999999999", "poison", "undef", "null", "zeroinitializer", "1.5", "0xK00"),
    *("i1", "i3", "i128", "i99999", "half", "void", "label", "ptr", "ptr addrspace(7)", "{}", "[0 x i8]", "<2 x ptr>"),
    *("[99999999999 x i64]", "<99999999 x i8>", '"', "%", "@", "!", "#", "\0", "é", "²", "(" * 200, "<" * 200, ""),
)
_LONGEST_MESSAGE = 400


def mutate(text, rng):
    lines = text.split("\n")
    for _ in range(rng.choice((1, 1, 1, 2, 5))):
        at, other = rng.randrange(len(lines)), rng.choice(lines)
        tokens, kind = list(_TOKEN.finditer(lines[at])), rng.random()
        if kind < 0.15 or not tokens:
            lines[at : at + 1] = rng.choice(([""], [lines[at]] * 2, [other], [other, lines[at]]))
        elif kind < 0.2:
            lines[at:] = [lines[at][: rng.choice(tokens).start()], *lines[at + 1 :] * (kind < 0.18)]
        else:
            old = rng.choice(tokens)
            alike = [token for token in _TOKEN.findall(text) if _kind(token) == _kind(old[0])]
            new = rng.choice(alike if alike and kind < 0.7 else _ODD_TOKENS)
            if kind > 0.9:  # everywhere, which keeps types in agreement
                lines = [_TOKEN.sub(lambda found: new if found[0] == old[0] else found[0], line) for line in lines]  # noqa: B023
            else:
                lines[at] = lines[at][: old.start()] + new + lines[at][old.end() :]
    return "\n".join(lines)


def _kind(token):
    return "0" if token[0].isdigit() else "a" if token[0].isalpha() else token[0]


def fuzz(seed):
    rng = random.Random(seed)
    text, arguments, sizes = sample(rng.choice(("records", "squares", "staged", "staged")))
    try:
        with mock.patch.dict(os.environ, SIMGPU_MAX_STEPS="5000"):
            simgpu.parse(mutate(text, rng)).launch(*arguments, **sizes, check=seed % 2 == 0)
    except simgpu.KernelFault:
        return "at fault"
    except simgpu.InputError as error:
        assert len(str(error)) <= _LONGEST_MESSAGE, str(error)
        return "refused"
    return "ran"


if __name__ == "__main__":
    harness.run(fuzz, harness.options(__doc__).parse_args())
