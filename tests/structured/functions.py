"""Runs a few lines of IR as a function of NumPy arrays."""

import numpy as np

import simgpu

_NAMES = {
    "float16": "f16",
    "float32": "f32",
    "float64": "f64",
    "int8": "i8",
    "int32": "i32",
    "int64": "i64",
    "bool": "i1",
}


def tensor(array):
    return f"tensor<{''.join(f'{size}x' for size in array.shape)}{_NAMES[array.dtype.name]}>"


def source(body, inputs, results):
    """The inputs are %a, %b, ...; the body defines %r, or %r#0, %r#1, ...; $a and $r0 stand for their types."""
    types = dict(zip("abcdef", map(tensor, inputs))) | {f"r{at}": tensor(each) for at, each in enumerate(results)}
    for name, type in types.items():
        body = body.replace(f"${name}", type)
    parameters = ", ".join(f"%{name}: {types[name]}" for name in "abcdef"[: len(inputs)])
    returned = ", ".join(map(tensor, results))
    values = ", ".join(f"%r#{at}" for at in range(len(results))) if len(results) > 1 else "%r"
    constants = "\n".join(f"%c{number} = arith.constant {number} : index" for number in range(9))
    return f"func.func @f({parameters}) -> ({returned}) {{\n{constants}\n{body}\nreturn {values} : {returned}\n}}"


def check(body, inputs, *expected, tolerance=0, **settings):
    """`body` must give `expected`, and leave its inputs alone."""
    before = [each.copy() for each in inputs]
    run = simgpu.parse(source(body, inputs, expected), target="gfx942").launch(*inputs, **settings)
    for actual, wanted in zip(run.results, expected, strict=True):
        assert (actual.shape, actual.dtype) == (wanted.shape, wanted.dtype)
        np.testing.assert_allclose(actual, wanted, rtol=tolerance, atol=tolerance)
    for old, new in zip(before, inputs):
        np.testing.assert_array_equal(old, new)
    return run


def integers(*shape, dtype=np.float32, seed=0):
    """Their sums are exact in any order."""
    return np.random.default_rng([seed, *shape]).integers(-4, 5, shape).astype(dtype)


def normal(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)
