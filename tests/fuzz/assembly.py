"""Feeds the assembler damaged files and instructions: `python -m tests.fuzz.assembly`."""

import random
from contextlib import suppress
from functools import cache

from simgpu.errors import InputError
from simgpu.frontends.amdgcn.assembly.file import AssemblyFile
from simgpu.frontends.amdgcn.assembly.parser import parse_instruction
from simgpu.frontends.amdgcn.loading import kernel_in
from simgpu.frontends.source import Source
from simgpu.machine.targets import all_targets
from tests.amdgcn.words import all_forms, ours, random_code
from tests.fuzz import edits, harness

OPERANDS = (
    "v1 v200.h v[2:3] v[255:256] a[0:3] s1 s[2:3] [s0,s1] vcc vcc_lo exec m0 null scc lds_direct off -v1 |s1| sext(v1)",
    "0 -1 65 0xffff 0x3ff00000 0xffffffffffffffff 1.0 -0.1 1e40 1e999 lit(1) neg(1) x x@rel32@lo 1f . vmcnt(1)",
)
MODIFIERS = (
    "clamp glc sc0 lds tfe offen idxen gds mul:2 offset:-1 offset:[1] op_sel:[1,1] op_sel:1 op_sel_hi:[0] neg:[1] :: "
    "row_shr:1 dpp_ctrl:300 omod:3 dst_sel:WORD_1 dpp8:[0,1,2,3,4,5,6,7] fi:1 cbsz:7 th:TH_ATOMIC_RETURN format:[] nv"
)
STATEMENTS = (
    *("\n.rept 99999999\n", "\n.endr\n", "\n.macro each\n", "\n.endm\n", "\n.exitm\n", "\n.else\n", "\n.if 0\n"),
    *("\n.end\n", "\nx = x\n", "\n.org 64\n", "\n.byte 1\n", "\n.data\n", "\n.previous\n", '\n.section .x,"x"\n'),
    *('\n.include "x"\n', '\n.incbin "x"\n', "\n.altmacro\n", "\nscale.kd:\n", "\nx.kd = . + 99\n", "\n.zero 99\n"),
    *("/*", "\\", "'", "&a", "*a", "!!python/object:os.system", "@gotpcrel32@lo", "\ud800", "²", "٣"),
)

forms_of = cache(all_forms)
seeds = cache(edits.seeds)


def fuzz(seed):
    """Anything but a result or a refusal raises."""
    chance = random.Random(seed)
    try:
        return _file(chance) if seed % 4 == 0 else _instruction(chance)
    except InputError:
        return "refused"


def _instruction(chance):
    target = chance.choice(all_targets())
    wave = chance.choice(target.wave_sizes)
    text, _ = ours(random_code(chance.choice(forms_of(target)), target, chance), target, wave)
    for _ in range(chance.choice((0, 0, 1, 1, 2))):
        words = text.split(" ")
        match chance.randrange(3):
            case 0:
                words[chance.randrange(len(words))] = chance.choice(chance.choice(OPERANDS).split())
            case 1:
                words.append(chance.choice(MODIFIERS.split()))
            case _:
                words = [edits.damage(text, chance, STATEMENTS)]
        text = " ".join(words)
    assert parse_instruction(text, target, wave).size >= 4
    return "parsed"


def _file(chance):
    text = chance.choice(seeds("kernels.s"))
    for _ in range(chance.choice((1, 1, 2, 3))):
        text = edits.damage(text, chance, STATEMENTS)
    module = AssemblyFile(Source(None, text))
    kernel = kernel_in([module], None, None).kernel
    for address in range(kernel.entry, kernel.entry + 256, 4):
        with suppress(InputError):
            assert 0 < module.instruction_at(address, kernel.descriptor.wave).line <= text.count("\n") + 1
    return "assembled"


if __name__ == "__main__":
    harness.run(fuzz, harness.options(__doc__).parse_args())
