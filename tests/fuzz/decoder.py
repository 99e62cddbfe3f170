"""Feeds the decoder and the printer mutants of every form of instruction: `python -m tests.fuzz.decoder`."""

import random
from functools import cache

from simgpu.errors import InputError
from simgpu.frontends.amdgcn.decoder import decode
from simgpu.frontends.amdgcn.printer import text_of
from simgpu.machine.targets import all_targets
from tests.amdgcn.words import all_forms, random_code
from tests.fuzz import harness

forms_of = cache(all_forms)


def fuzz(seed):
    """Anything but an instruction or a refusal raises."""
    chance = random.Random(seed)
    target = chance.choice(all_targets())
    code = bytearray(random_code(chance.choice(forms_of(target)), target, chance))
    for _ in range(chance.choice((0, 1, 1, 2, 4, 32))):
        code[chance.randrange(len(code))] ^= 1 << chance.randrange(8)
    if chance.random() < 0.05:
        del code[chance.randrange(len(code)) :]
    try:
        instruction = decode(bytes(code), target, chance.choice(target.wave_sizes))
    except InputError:
        return "refused"
    assert instruction.size <= len(code) and text_of(instruction, target).startswith(instruction.mnemonic)
    return "decoded"


if __name__ == "__main__":
    harness.run(fuzz, harness.options(__doc__).parse_args())
