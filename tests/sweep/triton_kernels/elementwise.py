"""Families in which each element is worked out alone."""

import math
import operator

import numpy as np
import triton
import triton.language as tl
from triton.language.extra import libdevice

from tests.sweep.runner import choose
from tests.sweep.triton_kernels.building import (
    DTYPES,
    FLOATS,
    INTEGERS,
    TARGETS,
    any_bits,
    eight_bit_floats,
    normal,
    rubbish,
    trial,
    values,
)

_ULP = {"fp16": 2.0**-10, "bf16": 2.0**-7, "fp32": 2.0**-23, "fp64": 2.0**-52}


@triton.jit
def _positions(n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    return at, at < n


def _over(rng, kernel, inputs, expected, constants, block=None, **more):
    """A kernel of the form (*inputs, out, n, ..., BLOCK)."""
    block = block or choose(rng, 64, 256, 1024)
    arguments, grid = [*inputs, rubbish(expected), expected.size], -(-expected.size // block)
    return trial(rng, kernel, arguments, {len(inputs): expected}, constants | {"BLOCK": block}, grid=grid, **more)


def _length(rng):
    return choose(rng, 96, 333, 1024, 2001)


@triton.jit
def binary(a, b, out, n, OP: tl.constexpr, BLOCK: tl.constexpr):
    at, inside = _positions(n, BLOCK)
    x, y = tl.load(a + at, mask=inside), tl.load(b + at, mask=inside)
    if OP == "add":
        z = x + y
    elif OP == "sub":
        z = x - y
    elif OP == "mul":
        z = x * y
    elif OP == "truediv":
        z = x / y
    elif OP == "floordiv":
        z = x // y
    elif OP == "mod":
        z = x % y
    elif OP == "lshift":
        z = x << y
    elif OP == "rshift":
        z = x >> y
    elif OP == "xor":
        z = x ^ y
    elif OP == "lt":
        z = x < y
    elif OP == "distance":
        z = tl.abs(tl.where(x > y, x, -y))
    elif OP == "clamp":
        z = tl.clamp(x, -tl.abs(y), tl.abs(y))
    else:
        z = getattr(tl, OP)(x, y)
    tl.store(out + at, z, mask=inside)


_BINARY = {
    "floordiv": lambda a, b: (a - np.fmod(a, b)) // b,
    "mod": np.fmod,
    "distance": lambda a, b: np.abs(np.where(a > b, a, -b)),
    "clamp": lambda a, b: np.clip(a, -np.abs(b), np.abs(b)),
    "umulhi": lambda a, b: (a.astype(object) * b.astype(object) >> 8 * a.itemsize).astype(a.dtype),
    "minimum": np.minimum,
    "maximum": np.maximum,
}


def _binary(op):
    return _BINARY.get(op) or getattr(operator, op)


def integer_arithmetic(rng):
    op = choose(rng, "add", "sub", "mul", "floordiv", "mod", "lshift", "rshift", "xor", "lt", "minimum", "umulhi")
    type, n = choose(rng, *(("u32", "u64") if op == "umulhi" else INTEGERS)), _length(rng)
    a, b = any_bits(rng, n, type), any_bits(rng, n, type)
    if op in ("floordiv", "mod", "lshift", "rshift"):
        b = rng.integers(1, 8 * a.itemsize, n).astype(a.dtype)
    return _over(rng, binary, [a, b], _binary(op)(a, b).astype(a.dtype), {"OP": op})


def float_arithmetic(rng):
    op = choose(rng, "add", "sub", "mul", "truediv", "mod", "lt", "maximum", "minimum", "distance", "clamp")
    type, n = choose(rng, *FLOATS), _length(rng)
    a, b = normal(rng, n, type), normal(rng, n, type)
    expected = _binary(op)(a.astype(np.float64), b.astype(np.float64)).astype(a.dtype)
    return _over(rng, binary, [a, b], expected, {"OP": op}, rtol=_ULP[type] * (op == "truediv"))


@triton.jit
def unary(a, out, n, NAME: tl.constexpr, LIBRARY: tl.constexpr, BLOCK: tl.constexpr):
    at, inside = _positions(n, BLOCK)
    x = tl.load(a + at, mask=inside)
    tl.store(out + at, getattr(libdevice if LIBRARY else tl, NAME)(x), mask=inside)


@triton.jit
def library_binary(a, b, out, n, NAME: tl.constexpr, BLOCK: tl.constexpr):
    at, inside = _positions(n, BLOCK)
    x, y = tl.load(a + at, mask=inside), tl.load(b + at, mask=inside)
    tl.store(out + at, getattr(libdevice, NAME)(x, y), mask=inside)


# By name: the reference, and the range of the inputs.
_FUNCTIONS = {
    **{name: (getattr(np, name), -8, 8) for name in ("exp", "exp2", "floor", "ceil")},
    **{name: (getattr(np, name), 1e-3, 100) for name in ("log", "log2", "sqrt")},
    **{name: (getattr(np, name), -1e6, 1e6) for name in ("sin", "cos")},
    "rsqrt": (lambda x: x**-0.5, 1e-3, 100),
    "erf": (np.vectorize(math.erf), -4, 4),
}
_LIBRARY = _FUNCTIONS | {
    **{
        name: (getattr(np, name), -8, 8) for name in ("sinh", "cosh", "tanh", "asinh", "atan", "expm1", "rint", "trunc")
    },
    **{name: (getattr(np, name), -0.99, 0.99) for name in ("asin", "acos", "atanh", "log1p")},
    "sin": (np.sin, -1e15, 1e15),
    "tan": (np.tan, -1e10, 1e10),
    "acosh": (np.acosh, 1, 50),
    "log10": (np.log10, 1e-3, 100),
    "erfc": (np.vectorize(math.erfc), -3, 6),
    "lgamma": (np.vectorize(math.lgamma), 2.5, 40),
    "round": (lambda x: np.trunc(x + np.copysign(0.5, x)), -50, 50),
    "ilogb": (lambda x: np.floor(np.log2(x)), 1e-3, 100),
}
_LIBRARY_BINARY = {
    "pow": np.power, "atan2": np.arctan2, "hypot": np.hypot, "fmod": np.fmod, "copysign": np.copysign,
    "nextafter": np.nextafter,
}  # fmt: skip


def _function(rng, table):
    name, type = choose(rng, *table), choose(rng, "fp32", "fp64")
    reference, low, high = table[name]
    x = (rng.uniform(low, high, n := _length(rng)) * (rng.random(n) ** 20 if high > 1e5 else 1)).astype(DTYPES[type])
    expected = reference(x.astype(np.float64)).astype(x.dtype)
    options = {"enable_fp_fusion": name not in ("asinh", "atanh")}  # which costs these two their last bits
    constants = {"NAME": name, "LIBRARY": table is _LIBRARY}
    return _over(rng, unary, [x], expected, constants, options=options, rtol=16 * _ULP[type])


def math_function(rng):
    return _function(rng, _FUNCTIONS)


def library_function(rng):
    return _function(rng, _LIBRARY)


def library_function_of_two(rng):
    name, type, n = choose(rng, *_LIBRARY_BINARY), choose(rng, "fp32", "fp64"), _length(rng)
    a, b = np.abs(normal(rng, n, type)) * 9, normal(rng, n, type)
    return _over(rng, library_binary, [a, b], _LIBRARY_BINARY[name](a, b), {"NAME": name}, rtol=16 * _ULP[type])


@triton.jit
def cast(a, out, n, ROUNDING: tl.constexpr, BLOCK: tl.constexpr):
    at, inside = _positions(n, BLOCK)
    x = tl.load(a + at, mask=inside)
    tl.store(out + at, x.to(out.dtype.element_ty, fp_downcast_rounding=ROUNDING), mask=inside)


def plain_cast(rng):
    source, result = choose(rng, *INTEGERS, *FLOATS, *FLOATS), choose(rng, *INTEGERS, *FLOATS, *FLOATS)
    x = values(rng, _length(rng), source)
    if (source in FLOATS) != (result in FLOATS):
        x = rng.uniform(0 if "u" in source + result else -120, 120, x.size).astype(x.dtype)
    if source == "fp64" and result != "fp32":  # so that going by way of f32 makes no difference
        x = x.astype(np.float32).astype(x.dtype)
    through = x.astype(np.float64) if source in FLOATS else x
    return _over(rng, cast, [x], through.astype(DTYPES[result]), {"ROUNDING": None})


def eight_bit_cast(rng):
    """Triton's narrowing saturates."""
    target = choose(rng, *TARGETS)
    small, wide = DTYPES[choose(rng, *eight_bit_floats(target), "fp8e4nv", "fp8e5")], DTYPES[choose(rng, *FLOATS[:3])]
    codes = np.arange(256, dtype=np.uint8).view(small)
    codes = codes[np.isfinite(codes.astype(np.float32))]
    if rng.random() < 0.4:
        x = rng.choice(codes, _length(rng))
        return _over(rng, cast, [x], x.astype(np.float32).astype(wide), {"ROUNDING": None}, target=target)
    largest = float(codes.astype(np.float32).max())
    x = (rng.standard_normal(n := _length(rng)) * 2.0 ** rng.integers(-12, 14, n)).astype(wide)
    expected = x.astype(np.float32).clip(-largest, largest).astype(small)
    return _over(rng, cast, [x], expected, {"ROUNDING": "rtne"}, target=target)


def cast_toward_zero(rng):
    x, dtype = normal(rng, _length(rng), "fp32"), DTYPES[choose(rng, "fp16", "bf16")]
    nearest = x.astype(dtype)
    expected = (nearest.view(np.uint16) - (np.abs(nearest.astype(np.float32)) > np.abs(x))).view(dtype)
    return _over(rng, cast, [x], expected, {"ROUNDING": "rtz"})


@triton.jit(noinline=True)
def _next_in_orbit(x):
    return tl.where(x % 2 == 0, x // 2, 3 * x + 1)


@triton.jit
def orbits(a, out, n, SCALAR: tl.constexpr, BLOCK: tl.constexpr):
    at, inside = _positions(n, BLOCK)
    x = tl.load(a + at, mask=inside, other=1)
    steps = tl.zeros_like(x)
    while tl.max(x) > 1:
        steps += (x > 1).to(x.dtype)
        x = tl.where(x > 1, tl.where(x % 2 == 0, x // 2, 3 * x + 1), 1)
    if SCALAR:
        first = tl.load(a + tl.program_id(0) * BLOCK)
        while first > 1:
            first = _next_in_orbit(first)
            steps += 1
    tl.store(out + at, steps, mask=inside)


def while_loop(rng):
    def length(x):
        return 0 if x == 1 else 1 + length(3 * x + 1 if x % 2 else x // 2)

    x, scalar = rng.integers(1, 26, _length(rng)).astype(DTYPES[choose(rng, "i16", "i32", "i64")]), rng.random() < 0.5
    steps = np.array([length(int(each)) for each in x], x.dtype)
    block = choose(rng, 64, 256)
    return _over(
        rng, orbits, [x], steps + scalar * steps[np.arange(x.size) // block * block], {"SCALAR": scalar}, block
    )


@triton.jit
def random_bits(seeds, out, n, BLOCK: tl.constexpr):
    at, inside = _positions(n, BLOCK)
    tl.store(out + at, tl.randint(tl.load(seeds), at), mask=inside)


def philox(rng):
    seed, n = any_bits(rng, 1, "u64"), _length(rng)
    (k1, k0), c = divmod(int(seed[0]), 1 << 32), [np.arange(n, dtype=np.uint64), *np.zeros((3, n), np.uint64)]
    for _ in range(10):
        a, b = c[0] * 0xD2511F53, c[2] * 0xCD9E8D57
        c = [b >> 32 ^ c[1] ^ k0, b % 2**32, a >> 32 ^ c[3] ^ k1, a % 2**32]
        k0, k1 = (k0 + 0x9E3779B9) % 2**32, (k1 + 0xBB67AE85) % 2**32
    return _over(rng, random_bits, [seed], c[0].astype(np.uint32), {})


@triton.jit
def look_up(first, second, rows, out, n, CACHE: tl.constexpr, BLOCK: tl.constexpr):
    at, inside = _positions(n, BLOCK)
    row = tl.load(rows + at, mask=inside)
    pointers = tl.where(row % 2 == 0, first + row, second + row)
    tl.store(out + at, tl.load(pointers, mask=inside & (row >= 0), other=7, cache_modifier=CACHE), mask=inside)


def indirect_load(rng):
    type = choose(rng, *INTEGERS, *FLOATS)
    first, second = values(rng, 50, type), values(rng, 50, type)
    rows = rng.integers(-9, 50, _length(rng)).astype(DTYPES[choose(rng, "i8", "i32", "i64")])
    expected = np.where(rows < 0, first.dtype.type(7), np.where(rows % 2 == 0, first[rows], second[rows]))
    return _over(rng, look_up, [first, second, rows], expected, {"CACHE": choose(rng, "", ".ca", ".cg", ".cv")})


@triton.jit
def accumulate(a, total, n, BLOCK: tl.constexpr):
    at, inside = _positions(n, BLOCK)
    tl.store(total + at, tl.load(total + at, mask=inside) + tl.load(a + at, mask=inside), mask=inside)


def in_place(rng):
    type, n, block = choose(rng, *INTEGERS, *FLOATS), _length(rng), choose(rng, 16, 64, 256)
    x, total = values(rng, n, type), values(rng, n, type)
    return trial(rng, accumulate, [x, total, n], {1: total + x}, {"BLOCK": block}, grid=-(-n // block))


FAMILIES = [
    integer_arithmetic,
    float_arithmetic,
    math_function,
    library_function,
    library_function_of_two,
    plain_cast,
    eight_bit_cast,
    cast_toward_zero,
    while_loop,
    philox,
    indirect_load,
    in_place,
]
