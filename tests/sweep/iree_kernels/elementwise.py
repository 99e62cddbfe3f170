"""Families that work element by element. Most kernels apply several operations, each to a result of its own."""

import math

import numpy as np

from tests.sweep.iree_kernels import bugs
from tests.sweep.iree_kernels.program import EPSILON, FLOATS, INTEGERS, cast, eight_bit_floats, width

SHAPES = ((1024,), (37, 20), (8, 128), (3, 5, 44), (2, 3, 4, 8), (77,))

_FUNCTIONS = {
    **{name: getattr(np, name) for name in ("exp", "exp2", "expm1", "sin", "cos", "sinh", "cosh", "tanh", "cbrt")},
    **{name: getattr(np, name) for name in ("floor", "ceil", "trunc", "atan", "asinh")},
    **{"absf": np.abs, "roundeven": np.rint, "round": lambda x: np.trunc(x + np.copysign(0.5, x))},
    **{"erf": np.vectorize(math.erf), "erfc": np.vectorize(math.erfc)},
}
_OF_FRACTIONS = {  # defined between 0 and 1
    **{name: getattr(np, name) for name in ("log", "log2", "log10", "log1p", "sqrt", "tan", "asin", "acos", "atanh")},
    "rsqrt": lambda x: x**-0.5,
}


def _some(p, table, count):
    return [str(name) for name in p.rng.choice(list(table), count, replace=False)]


def _switch(p, name, inputs, element, cases, **comparison):
    """One kernel, which applies one of the cases to each element in turn. A case is a body that defines %r."""
    shape, count = inputs[0].shape, len(cases)
    which = p.input(shape, "i32", np.arange(math.prod(shape)).reshape(shape) % count)
    selector, body = "%" + "abcdef"[len(inputs)], []
    for at, (text, _) in enumerate(cases):
        body += [text.replace("%r", f"%r{at}").replace("%t", f"%t{at}"), f"%k{at} = arith.constant {at} : i32"]
        body += [f"%is{at} = arith.cmpi eq, {selector}, %k{at} : i32"]
        chosen, other = "%r" if at == count - 1 else f"%o{at}", f"%o{at - 1}" if at else "%r0"
        body += [f"{chosen} = arith.select %is{at}, %r{at}, {other} : {element}"]
    result = p.map([*inputs, which], element, ";".join(body))
    return p.trial(name, (result, np.choose(which.values, [values for _, values in cases])), **comparison)


def _tolerance(type):
    """IREE's polynomials are good to about 1e-6, absolutely, and some serve f64 too."""
    return {"rtol": max(2 * EPSILON[type], 2e-5), "atol": max(EPSILON[type] / 8, 2e-6)}


def functions(p):
    shape, type = p.sizes(*SHAPES), p.choose(*FLOATS, "f32")
    x, fraction = p.random(shape, type), p.input(shape, type, p.rng.uniform(0.05, 0.95, shape))
    names = _some(p, _FUNCTIONS, 4), _some(p, _OF_FRACTIONS, 3)
    cases = [(f"%r = math.{name} %a : {type}", _FUNCTIONS[name](x.values)) for name in names[0]]
    cases += [(f"%r = math.{name} %b : {type}", _OF_FRACTIONS[name](fraction.values)) for name in names[1]]
    return _switch(p, " ".join(names[0] + names[1]), [x, fraction], type, cases, **_tolerance(type))


def float_pairs(p):
    shape, type = p.sizes(*SHAPES), p.choose(*FLOATS)
    x, y = p.input(shape, type, p.rng.uniform(0.25, 4, shape)), p.random(shape, type)
    a, b = x.values, y.values
    table = {
        **{"arith.divf %b, %a": b / a, "arith.remf %b, %a": np.fmod(b, a), "arith.subf %a, %b": a - b},
        **{"arith.minimumf %a, %b": np.minimum(a, b), "arith.maxnumf %a, %b": np.maximum(a, b), "arith.negf %b": -b},
        **{"math.powf %a, %b": a**b, "math.atan2 %b, %a": np.atan2(b, a), "math.copysign %a, %b": np.copysign(a, b)},
        "math.fma %a, %b, %a": a * b + a,
    }
    names = _some(p, table, 5)
    cases = [(f"%r = {name} : {type}", table[name]) for name in names]
    return _switch(p, " ".join(name.split()[0] for name in names), [x, y], type, cases, **_tolerance(type))


def integer_pairs(p):
    shape, type = p.sizes(*SHAPES), p.choose(*INTEGERS)
    bits, x = width(type), p.random(shape, type)
    y = p.input(shape, type, p.rng.integers(2, 100, shape) * p.rng.choice([-1, 1], shape))
    count = p.input(shape, type, p.rng.integers(0, bits, shape))
    a, b, c = (each.values.astype(object) for each in (x, y, count))
    u, v, each = a % 2**bits, b % 2**bits, lambda function, values: np.frompyfunc(function, 1, 1)(values)
    quotient = abs(a) // abs(b) * np.where((a < 0) == (b < 0), 1, -1)
    pairs = {"muli": a * b, "subi": a - b, "divsi": quotient, "remsi": a - quotient * b, "divui": u // v,
             "remui": u % v, "floordivsi": a // b, "ceildivsi": -(-a // b), "ceildivui": -(-u // v),
             "minui": np.minimum(u, v), "maxsi": np.maximum(a, b), "xori": a ^ b}  # fmt: skip
    table = {f"%r = arith.{name} %a, %b": values for name, values in pairs.items()} | {
        **{"%r = arith.shli %a, %c": a << c, "%r = arith.shrsi %a, %c": a >> c, "%r = arith.shrui %a, %c": u >> c},
        **{"%r = math.absi %b": abs(b), "%r = math.ctpop %a": each(int.bit_count, u)},
        "%r = math.ctlz %a": bits - each(int.bit_length, u),
        "%r = math.cttz %b": each(int.bit_length, b & -b) - 1,
        "%t, %r = arith.mulsi_extended %a, %b": a * b >> bits,
        "%t, %r = arith.mului_extended %a, %b": u * v >> bits,
    }
    names = _some(p, table, 7)
    cases = [(f"{name} : {type}", (table[name] % 2**64).astype(np.uint64).view(np.int64)) for name in names]
    return _switch(p, " ".join(name.split(".")[1].split()[0] for name in names), [x, y, count], type, cases)


def comparisons(p):
    shape, type = p.sizes(*SHAPES), p.choose(*FLOATS, *INTEGERS)
    numbers = [-2, -1, 0, 1, 2, *[np.nan, np.inf] * (type in FLOATS)]
    x, y = (p.input(shape, type, p.rng.choice(numbers, shape)) for _ in "xy")
    a, b = x.values, y.values
    if type in FLOATS:
        table = {"oeq": a == b, "olt": a < b, "uge": ~(a < b), "une": a != b, "one": (a < b) | (a > b),
                 "uno": np.isnan(a) | np.isnan(b)}  # fmt: skip
    else:
        table = {"ne": a != b, "sle": a <= b, "sgt": a > b, "ult": a % 256 < b % 256, "uge": a % 256 >= b % 256}
    names, operation = _some(p, table, 4), "cmpf" if type in FLOATS else "cmpi"
    cases = [(f"%r = arith.{operation} {name}, %a, %b : {type}", table[name]) for name in names]
    return _switch(p, f"{operation} {' '.join(names)}", [x, y], "i1", cases)


def _cast(p, shape, source, target, values):
    x = p.input(shape, source, values)
    body = f"%r = {cast('%a', source, target)}"
    if source != target and width(source) == width(target) and "f" in source and "f" in target:
        body = f"%t = {cast('%a', source, 'f32')}; %r = {cast('%t', 'f32', target)}"
    known = [bugs.emulated_fp4(x.values)] if target == "f4E2M1FN" else []
    return p.trial(f"cast to {target} from", (p.map([x], target, body), x.values), bugs=known)


def casts(p):
    shape, (source, target) = p.sizes(*SHAPES), _some(p, FLOATS + INTEGERS, 2)
    return _cast(p, shape, source, target, p.rng.uniform(-127, 127, shape).astype(np.float32))


def unsigned_casts(p):
    shape, integer, float = p.sizes(*SHAPES), p.choose("i1", *INTEGERS), p.choose(*FLOATS)
    x = p.input(shape, integer, p.rng.integers(0, 2 if integer == "i1" else 256, shape))
    y = p.input(shape, float, p.rng.uniform(0, 250, shape))
    body = f"""%t = arith.uitofp %a : {integer} to {float}; %u = arith.maximumf %t, %b : {float}
        %w = arith.fptoui %u : {float} to i8; %r = arith.extui %w : i8 to i64"""
    return p.trial("unsigned casts", (p.map([x, y], "i64", body), np.maximum(x.values % 256, y.values)))


def small_floats(p):
    """On targets without the type, IREE converts with integer arithmetic."""
    p.flags.append("llvmgpu-enable-small-float-emulation")
    small = p.choose(*eight_bit_floats(p.target), *eight_bit_floats(p.target), "f4E2M1FN", "f8E5M2FNUZ")
    shape, types = p.choose(*SHAPES[:5]), (small, p.choose("f32", "f32", "f16", "bf16"))
    values = p.rng.uniform(-6, 6, shape) * 2.0 ** p.rng.integers(-8, 1, shape) ** (small != "f4E2M1FN")
    return _cast(p, shape, *types[:: p.choose(1, -1)], values)


def scaling_casts(p):
    p.target = "gfx950"
    shape, small, wide = (
        (p.choose(8, 24), 32),
        p.choose("f4E2M1FN", "f8E4M3FN", "f8E5M2"),
        p.choose("f32", "f16", "bf16"),
    )
    scale = p.input(shape[:1], "f8E8M0FNU", 2.0 ** p.rng.integers(-3, 4, shape[:1]))
    factor, values = scale.values[:, None], p.rng.uniform(-6, 6, shape)
    if p.chance(0.5):
        x, name, target = p.input(shape, small, values), "extf", wide
    else:
        x, name, target, factor = p.input(shape, wide, values * factor), "truncf", small, 1 / factor
    body = f"%r = arith.scaling_{name} %a, %b : {x.element}, f8E8M0FNU to {target}"
    return p.trial(f"scaling_{name} to {target}", (p.map([x, scale], target, body, "ij,i->ij"), x.values * factor))


def sub_byte_integers(p):
    shape, small, wide = p.choose(*SHAPES[:5]), p.choose("i4", "i4", "i2"), p.choose("i8", "i32", "f16", "f32")
    values, direction = p.rng.integers(-(2 ** width(small)) // 2, 2 ** width(small) // 2, shape), p.choose(1, -1, 0)
    if direction:
        return _cast(p, shape, *(small, wide)[::direction], values)
    x, y = p.input(shape, small, values), p.random(shape, small)
    return p.trial("addi", (p.map([x, y], small, f"%r = arith.addi %a, %b : {small}"), x.values + y.values))


def complex_numbers(p):
    shape, type = p.sizes(*SHAPES), "complex<f32>"
    x, y = (p.input(shape, type, p.rng.standard_normal(shape) + 1j * p.rng.standard_normal(shape)) for _ in "xy")
    name, function = p.choose(("mul", np.multiply), ("add", np.add), ("div", np.divide), ("sub", np.subtract))
    result = p.map([x, y], type, f"%r = complex.{name} %a, %b : {type}")
    return p.trial(f"complex.{name}", (result, function(x.values, y.values)), rtol=1e-5, atol=1e-5)


FAMILIES = [
    functions, float_pairs, integer_pairs, comparisons, casts, unsigned_casts, small_floats, scaling_casts,
    sub_byte_integers, complex_numbers,
]  # fmt: skip
