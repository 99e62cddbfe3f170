"""Families that reduce: sums and their kin, argmax, softmax, norms and attention."""

from dataclasses import replace

import numpy as np

from tests.sweep.iree_kernels import bugs
from tests.sweep.iree_kernels.matrices import configuration
from tests.sweep.iree_kernels.program import EPSILON, FLOATS, INTEGERS, RDNA, affine_maps, cast, eight_bit_floats, typed

ROWS = ((4, 1024), (7, 384), (3, 4096), (33, 50), (5, 1000), (64, 16), (1, 2048), (9, 131))
_FUSE = "dispatch-creation-enable-aggressive-fusion"


def _reduce(p, x, equation, operation, function, start, attributes=""):
    letters, kept = equation.split("->")
    shape = [x.shape[letters.index(letter)] for letter in kept]
    body = f"%r = arith.{operation} %a, %y : {x.element}"
    result = p.generic(equation, [x], [p.full(shape, x.element, start)], body, attributes)[0]
    axes = tuple(axis for axis, letter in enumerate(letters) if letter not in kept)
    return p.trial(f"{operation} {equation}", (result, function.reduce(x.values, axes, initial=start)))


def _float_reduction(p, shape, equation, attributes=""):
    type, operation = p.choose(*FLOATS), p.choose("addf", "addf", "mulf", "maximumf", "minimumf", "maxnumf", "minnumf")
    if operation == "addf":  # few enough terms to be exact in bf16
        x = p.input(shape, type, p.rng.integers(-1, 2, shape) * (p.rng.random(shape) < 200 / np.prod(shape) ** 0.8))
        return _reduce(p, x, equation, operation, np.add, 0.0, attributes)
    if operation == "mulf":
        x = p.input(shape, type, p.rng.choice([1, -1, 2, 0.5], shape, p=[0.5, 0.498, 0.001, 0.001]))
        return _reduce(p, x, equation, operation, np.multiply, 1.0, attributes)
    function, start = (np.maximum, -np.inf) if "max" in operation else (np.minimum, np.inf)
    return _reduce(p, p.random(shape, type), equation, operation, function, start, attributes)


def float_rows(p):
    return _float_reduction(p, p.sizes(*ROWS), "mk->m")


def other_axes(p):
    equation, shape = p.choose(
        ("km->m", (256, 24)), ("km->m", (37, 130)), ("k->", (4096,)), ("jk->", (13, 77)), ("mjk->m", (5, 8, 64)),
        ("mkn->mn", (3, 96, 20)), ("jmk->m", (6, 10, 128)),
    )  # fmt: skip
    return _float_reduction(p, p.sizes(shape), equation)


def integer_rows(p):
    operation, function, start = p.choose(
        ("addi", np.add, 0), ("muli", np.multiply, 1), ("maxsi", np.maximum, -128), ("minsi", np.minimum, 127),
        ("andi", np.bitwise_and, -1), ("ori", np.bitwise_or, 0), ("xori", np.bitwise_xor, 0), ("maxui", np.maximum, 0),
    )  # fmt: skip
    shape, type = p.sizes(*ROWS), p.choose(*INTEGERS)
    values = p.rng.integers(-128, 128, shape)
    rare = np.where(p.rng.random(shape) < 2 / shape[1], values, start)
    values = {"muli": values | 1, "andi": rare, "ori": rare, "maxui": rare & 127}.get(operation, values)
    if operation in ("ori", "xori") and p.chance(0.4):
        type, values = "i1", values & 1
    return _reduce(p, p.input(shape, type, values), "mk->m", operation, function, start)


def wave64_on_rdna(p):
    """Two rows to a wave: on RDNA, IREE declines to reduce over more than 32 lanes."""
    p.target, waves, p.earliest = p.choose(*RDNA), p.choose(1, 2), (3, 7)
    config = f"workgroup = [2, 0], partial_reduction = [0, {128 * waves}], thread = [1, 4]"
    config += f", lane_basis = [[2, 32], [0, 1]], subgroup_basis = [[1, {waves}], [0, 1]]"
    trial = _float_reduction(p, (6, 1024), "mk->m", configuration(p, config, waves, "VectorDistribute", wave=64))
    return replace(trial, bugs=[bugs.one_cluster_for_two(trial.expected[1])])


def _comparator(type, predicate):
    compare = f"cmpf o{predicate}" if "f" in type else f"cmpi s{predicate}"
    return f"%c = arith.{compare}, %a, %y : {type}"


def argmax(p):
    shape, type, index = p.sizes(*ROWS), p.choose("f32", "f16", "bf16"), p.choose("i32", "i64")
    x, (name, predicate, start) = p.random(shape, type), p.choose(("max", "gt", -np.inf), ("min", "lt", np.inf))
    outputs = [p.full(shape[:1], type, start), p.full(shape[:1], index)]
    compare, known = _comparator(type, predicate), []
    if p.chance(0.35) and p.compiler.release >= (3, 6):
        region = f"{{ ^bb0(%a: {type}, %y: {type}): {compare}\n iree_linalg_ext.yield %c : i1 }}"
        best, where = p.structured("iree_linalg_ext.arg_compare dimension(1)", [x], outputs, region)
        known = [bugs.REPEATED] * (p.compiler.release < (3, 8))
    else:
        p.flags += [f"{name}-enable-ukernels=argmax" for name in ("rocm", "hip")] * p.chance(0.4)
        body = f"""%k = linalg.index 1 : index; %i = arith.index_cast %k : index to {index}
            %r = arith.{name}imumf %a, %y : {type}; {compare}; %s = arith.select %c, %i, %z : {index}"""
        best, where = p.generic("mk->m,m", [x], outputs, body)
    results = [(where, getattr(x.values, f"arg{name}")(1)), (best, getattr(x.values, name)(1))]
    return p.trial(f"arg{name}", *results[: p.choose(1, 2)], bugs=known)


def _softmax(scores, axis=-1):
    powers = np.exp(scores - scores.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def softmax(p):
    p.flags += [_FUSE] * p.chance(0.8)
    x, axis = p.random(p.sizes(*ROWS[:2], *ROWS[3:]), p.choose("f32", "f32", "f16")), p.choose(1, 1, 1, 0)
    result = p.structured(f"linalg.softmax dimension({axis})", [x], [p.empty(x.shape, x.element)])[0]
    tolerance = 1e-5 if x.element == "f32" else 2e-2  # the f16 sum rounds at each step
    return p.trial(f"softmax {axis}", (result, _softmax(x.values, axis)), rtol=tolerance, atol=1e-7)


def norm(p):
    p.flags.append(_FUSE)
    shape, type, centred = p.sizes(*ROWS), p.choose("f32", "f16", "bf16"), p.chance(0.5)
    x, weight = p.random(shape, type), p.random(shape[1:], type)
    share = f"%n = arith.constant {1 / shape[1]:.9e} : f32"
    wide = p.map([x], "f32", f"%r = {cast('%a', type, 'f32')}")
    if centred:
        total = p.generic("mk->m", [wide], [p.full(shape[:1], "f32")], "%r = arith.addf %a, %y : f32")[0]
        body = f"{share}; %m = arith.mulf %b, %n : f32; %r = arith.subf %a, %m : f32"
        wide = p.map([wide, total], "f32", body, "mk,m->mk")
    body = "%q = arith.mulf %a, %a : f32; %r = arith.addf %q, %y : f32"
    squares = p.generic("mk->m", [wide], [p.full(shape[:1], "f32")], body)[0]
    body = f"""{share}; %m = arith.mulf %b, %n : f32; %i = math.rsqrt %m : f32; %w = {cast("%c", type, "f32")}
        %t = arith.mulf %a, %i : f32; %u = arith.mulf %t, %w : f32; %r = {cast("%u", "f32", type)}"""
    result = p.map([wide, squares, weight], type, body, "mk,m,k->mk")
    values = x.values - centred * x.values.mean(1, keepdims=True)
    expected = values / np.sqrt((values**2).mean(1, keepdims=True)) * weight.values
    return p.trial("layer norm" if centred else "RMS norm", (result, expected), rtol=EPSILON[type] + 1e-5, atol=1e-5)


def attention_of(p, type, shape, mask_type=None):
    heads, m, n, d = shape
    result_type, layout = type if type in FLOATS else "f32", p.choose("hne", "hen")
    q, k = p.random((heads, m, d), type), p.random((heads, n, d), type)
    v = p.random((heads, n, d) if layout == "hne" else (heads, d, n), type)
    scores, masks = np.einsum("hmd,hnd->hmn", q.values, k.values) / 8, []
    if mask_type == "i1":
        masks = [p.input((heads, m, n), "i1", np.tril(np.ones((heads, m, n)), n // 2))]
        scores = np.where(masks[0].values, scores, -np.inf)
    elif mask_type:
        masks = [p.random((heads, m, n), mask_type)]
        scores = scores + masks[0].values
    maps = f"indexing_maps = [{affine_maps(f'hmd,hnd,{layout},' + ',hmn' * len(masks) + '->hme')}]"
    names, types = typed(q, k, v).split(" : ")
    operands = f"{names}, {p.constant(1 / 8, result_type)}{''.join(f', {each.name}' for each in masks)}"
    operands += f" : {types}, {result_type}{''.join(f', {each.type}' for each in masks)}"
    head = (
        f"iree_linalg_ext.attention {f'<{maps}>' if p.compiler.release >= (3, 14) else f'{{{maps}}}'} ins({operands})"
    )
    region = "{ ^bb0(%score: f32): iree_linalg_ext.yield %score : f32 }"
    result = p.structured(head, [], [p.empty((heads, m, d), result_type)], region)[0]
    expected = np.einsum(f"hmn,{layout}->hme", _softmax(scores), v.values)
    # The scaled query and the probabilities are rounded to the inputs' type.
    return p.trial("attention", (result, expected), atol={"f32": 1e-5, "f16": 3e-3, "bf16": 2e-2}.get(type, 6e-2))


def attention(p):
    shape = p.choose((1, 32, 64, 64), (2, 16, 128, 32), (2, 1, 128, 64), (1, 20, 50, 32))
    return attention_of(p, p.choose("f16", "bf16", "f32"), shape)


def masked_attention(p):
    type = p.choose("f16", "bf16")
    return attention_of(p, type, p.choose((1, 32, 64, 64), (2, 16, 96, 32)), p.choose("i1", type))


def eight_bit_attention(p):
    p.target = p.choose("gfx942", "gfx950", "gfx1201")
    return attention_of(p, eight_bit_floats(p.target)[0], p.choose((1, 32, 128, 64), (1, 16, 128, 128)))


FAMILIES = [
    float_rows, other_axes, integer_rows, wave64_on_rdna, argmax, softmax, norm, attention, masked_attention,
    eight_bit_attention,
]  # fmt: skip
