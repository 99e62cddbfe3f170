"""Instructions to test, and inputs that are hard for them."""

import numpy as np

from simgpu.machine.matrix import instructions_of
from simgpu.machine.targets import all_targets
from simgpu.numerics.matrix.plans import dtype_of
from tests.matrix.oracle import FORMATS

MIXES = [("f8E5M2", "f8E4M3FN"), ("f4E2M1FN", "f8E5M2"), ("f6E2M3FN", "f6E3M2FN"), ("f4E2M1FN", "f4E2M1FN")]
INSTRUCTIONS = [
    mix
    for target in all_targets()
    if target.measured
    for each in instructions_of(target)
    for mix in ([each.with_formats(*pair) for pair in MIXES] if each.formats else [each])
]
# One instruction for each way of computing.
ARITHMETICS = list({(each.arithmetic, each.a, each.b, each.c, each.scaled): each for each in INSTRUCTIONS}.values())


def name_of(instruction):
    mix = f"-{instruction.a}-{instruction.b}" if instruction.formats else ""
    return f"{instruction.target}-{instruction}{mix}"


def bits(array):
    return array.view(f"u{array.itemsize}")


def hard_floats(rng, type, shape, centre, spread, sparse, rare):
    """Exponents within `spread` of `centre`; a share `sparse` of zeros and short fractions, `rare` of edge values."""
    format = FORMATS[type]
    one = 1 << format.fraction_bits
    fields = np.clip(centre + format.bias + rng.integers(-spread, spread + 1, shape), 0, format.infinity // one - 1)
    fractions = rng.integers(0, one, shape)
    fractions = np.where(rng.random(shape) < sparse, rng.choice([0, 1, one // 2, one - 1], shape), fractions)
    magnitudes = np.where(rng.random(shape) < sparse / 2, 0, fields * one + fractions)
    edges = [0, 1, one - 1, one, format.infinity - 1, format.infinity, format.infinity + 1, format.sign - 1]
    magnitudes = np.where(rng.random(shape) < rare, rng.choice(edges, shape), magnitudes).astype(np.uint64)
    signed = magnitudes | np.uint64(format.sign) * rng.integers(0, 2, shape, dtype=np.uint64)
    if format.specials == "-0 is NaN":
        signed[(magnitudes == 0) & (rng.random(shape) >= rare)] = 0
    return signed.astype(f"u{dtype_of(type).itemsize}").view(dtype_of(type))


def ordinary(rng, type, shape):
    if type == "f8E8M0FNU":
        return rng.integers(124, 131, shape).astype(np.uint8).view(dtype_of(type))
    if type[0] == "i":
        limit = {"i4": 8, "i8": 128, "i32": 10**6}[type]
        return rng.integers(-limit, limit, shape).astype(np.int32 if type == "i32" else np.int8)
    return rng.standard_normal(shape).astype(dtype_of(type))
