"""Runs lines of assembly, which LLVM encodes, and makes inputs for them."""

import shutil

import numpy as np
import pytest

from simgpu.frontends.amdgcn.decoder import decode
from simgpu.machine.targets import find_target
from tests.amdgcn.wave import USUAL_MODE, run
from tools.encodings.llvm import ASSEMBLER, Llvm

needs_llvm = pytest.mark.skipif(not shutil.which(ASSEMBLER), reason="needs llvm-22")

FIRST_RESULT = 16
_EDGES = [0, 1, 2, 31, 32, 0x7F, 0x80, 0xFF, 0x7FFF, 0x8000, 0xFFFF, 0x800000, 0xFFFFFF, 2**31 - 1, 2**31, 2**32 - 1]


def encoded(lines, target, wave=None):
    chip = find_target(target)
    wave = chip.wave_size(wave)
    lines = [line for line in lines.splitlines() if line.strip()] if isinstance(lines, str) else lines
    codes = Llvm(target, wave).assemble([line.strip() for line in lines])
    assert not [(line, code) for line, code in zip(lines, codes) if isinstance(code, str)]
    return [decode(code, chip, wave) for _, code in codes]


def execute(lines, target, registers=None, *, wave=None, mode=USUAL_MODE):
    return run(encoded(lines, target, wave), target, registers, wave=wave, mode=mode)


def mistakes(models, target, sources, *, modes=(USUAL_MODE,), wave=64):
    """Where lines differ from their models, which take a lane's `sources`. With several modes, they take that first.

    A line names its result D, or DD for a pair; it starts as the last source.
    """
    places = [FIRST_RESULT + 2 * at for at in range(len(models))]
    names = [f"v[{at}:{at + 1}]" if "DD" in line else f"v{at}" for line, at in zip(models, places)]
    lines = encoded([line.replace("DD", name).replace("D", name, 1) for line, name in zip(models, names)], target, wave)
    registers, found = sources | dict.fromkeys(names, [*sources.values()][-1]), []
    for mode in modes:
        after = run(lines, target, registers, wave=wave, mode=mode)
        for (line, model), name in zip(models.items(), names):
            for got, *values in zip(after[name].tolist(), *sources.values()):
                wanted = model(*[mode] * (len(modes) > 1), *values) % 2 ** (64 if ":" in name else 32)
                if got != wanted:
                    found.append(f"{line} in mode {mode:#x} of {list(map(hex, values))}: {got:#x}, not {wanted:#x}")
                    break
    return found


def words(seed, count=64):
    """Random ones, and those where arithmetic turns."""
    random = np.random.default_rng(seed)
    return np.where(
        random.random(count) < 0.5, random.choice(_EDGES, count), random.integers(2**32, size=count)
    ).tolist()


def signed(bits, width=32):
    return (bits + (1 << width - 1)) % (1 << width) - (1 << width - 1)


def field(bits, index, width):
    return bits >> index * width & (1 << width) - 1


def joined(parts, width):
    return sum(part % (1 << width) << width * index for index, part in enumerate(parts))


def clip(number, low, high):
    return min(max(number, low), high)
