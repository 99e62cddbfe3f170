"""Feeds the reader of binaries damaged code objects, bundles and libraries: `python -m tests.fuzz.binaries`."""

import random
import struct
from functools import cache

from simgpu.errors import InputError
from simgpu.frontends.amdgcn.binary.elf import Elf
from simgpu.frontends.amdgcn.binary.files import modules_in
from tests.amdgcn.binaries import bundled, compiled, compressed, linked
from tests.fuzz import harness

ODD_NUMBERS = (0, 1, 2, 3, 4, 8, 0x7F, 0xFF, 0xFFF1, 0xFFFF, 2**28, 2**31, 2**32 - 1, 2**63, 2**64 - 1)


@cache
def originals():
    """Each with its target, and with its parts, so that headers are hit as often as code."""
    found = []
    for target in ("gfx90a", "gfx1201"):
        for data in (compiled(target), linked(compiled(target))):
            elf = Elf(data)
            parts = [range(64), *[range(elf.header.e_shoff, len(data))] * 4]
            parts += [range(each.offset, each.offset + each.size) for each in elf.sections if each.type != "SHT_NOBITS"]
            found.append((target, data, [part for part in parts if part]))
    return found


def in_a_library(bundles):
    """The least ELF file for the host that holds them."""
    names = b"\0.hip_fatbin\0"
    header = struct.pack("<16sHHIQQQIHHHHHH", b"\x7fELF\2\1\1", 3, 62, 1, 0, 0, 64, 0, 64, 0, 0, 64, 2, 0)
    sections = [(0, 3, 192, len(names)), (1, 1, 192 + len(names), len(bundles))]
    return header + b"".join(struct.pack("<II16xQQ24x", *section) for section in sections) + names + bundles


def mutant(data, parts, chance):
    data = bytearray(data)
    for _ in range(chance.choice((1, 1, 2, 6))):
        at = min(chance.choice(chance.choice(parts)), len(data) - 1)
        if chance.random() < 0.5:
            data[at] = chance.choice((data[at] ^ 1 << chance.randrange(8), chance.randrange(256)))
        else:
            size = chance.choice((2, 4, 8))
            at -= at % size
            data[at : at + size] = (chance.choice(ODD_NUMBERS) % 256**size).to_bytes(size, "little")
    return bytes(data[: chance.randrange(1, len(data))] if chance.random() < 0.03 else data)


def fuzz(seed):
    """Anything but a whole reading or a refusal raises."""
    chance = random.Random(seed)
    target, data, parts = chance.choice(originals())
    wrappers = [lambda data: bundled({target: data}), compressed, lambda data: in_a_library(data + bytes(9) + data)]
    wrappers = wrappers[:1] + [each for each in wrappers[1:] if chance.random() < 0.5] if chance.random() < 0.3 else []
    damaged_layer = chance.randrange(len(wrappers) + 1)
    for layer, wrap in enumerate([bytes, *wrappers]):
        data = wrap(data)
        if layer == damaged_layer:
            data = mutant(data, [range(200), range(len(data))] if layer else parts, chance)
    try:
        modules = modules_in(data)
        lines = modules[0].source.text.split("\n") if chance.random() < 0.1 else None
        for module in modules:
            for kernel in module.kernels.values():
                module.source.lines(module.lines_of(kernel)[:3])
                line = module.instruction_at(kernel.entry, kernel.descriptor.wave).line
                assert lines is None or module.source.line(line) in lines[line - 1]
    except InputError:
        return "refused"
    return "read"


if __name__ == "__main__":
    harness.run(fuzz, harness.options(__doc__).parse_args())
