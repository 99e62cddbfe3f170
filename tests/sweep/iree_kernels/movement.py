"""Families that move elements: transposes, pads, packs, gathers, scatters, sorts and scans."""

import numpy as np

from tests.sweep.iree_kernels import bugs
from tests.sweep.iree_kernels.matrices import configuration
from tests.sweep.iree_kernels.program import FLOATS, INTEGERS, is_integer, typed

TYPES = (*FLOATS, *INTEGERS)


def _region(type, statement, result=None, arguments=""):
    return (
        f"{{ ^bb0(%a: {type}, %b: {type}{arguments}): %r = {statement}\n iree_linalg_ext.yield %r : {result or type} }}"
    )


def _sum(type):
    return _region(type, f"arith.add{'i' if is_integer(type) else 'f'} %a, %b : {type}")


def _greater(type, arguments=""):
    return _region(type, f"arith.{'cmpi sgt' if is_integer(type) else 'cmpf ogt'}, %a, %b : {type}", "i1", arguments)


def _distinct(p, shape, type):
    return p.input(shape, type, p.rng.permuted(np.broadcast_to(np.arange(shape[-1]) - 50, shape), axis=-1))


def transpose(p):
    shape = p.sizes((64, 96), (33, 70), (4, 32, 64), (5, 7, 9), (2, 16, 3, 32))
    x, order = p.random(shape, p.choose(*TYPES)), p.rng.permutation(len(shape))
    order = order[::-1] if (order == np.arange(len(shape))).all() else order
    equation = f"{'ijkl'[: len(shape)]}->{''.join('ijkl'[axis] for axis in order)}"
    output = p.empty([shape[axis] for axis in order], x.element)
    result = p.generic(equation, [x], [output], f"%r = arith.bitcast %a : {x.element} to {x.element}")[0]
    return p.trial(f"transpose {equation}", (result, x.values.transpose(order)))


def broadcast(p):
    (m, n, k), type = p.sizes((6, 40, 16), (33, 5, 7), (2, 64, 64)), p.choose(*INTEGERS)
    x, y, scalar = p.random((k, m), type), p.random((n,), type), p.random((), type)
    body = f"""%i = linalg.index 1 : index; %j = arith.index_cast %i : index to {type}
        %t = arith.addi %a, %b : {type}; %u = arith.xori %t, %c : {type}; %r = arith.subi %u, %j : {type}"""
    result = p.generic("km,n,->mnk", [x, y, scalar], [p.empty((m, n, k), type)], body)[0]
    expected = ((x.values.T[:, None] + y.values[:, None]) ^ scalar.values) - np.arange(n)[:, None]
    return p.trial("broadcast", (result, expected))


def padded(p, x, widths, number):
    values, (low, high) = np.pad(x.values, widths, constant_values=number), map(list, zip(*widths))
    indices = ", ".join(f"%i{axis}: index" for axis in range(values.ndim))
    region = f"{{ ^bb0({indices}): tensor.yield {p.constant(number, x.element)} : {x.element} }}"
    return p.tensor(f"tensor.pad {x.name} low{low} high{high} {region} : {x.type} to", values.shape, x.element), values


def pad_concat_slice(p):
    type, shape = p.choose(*TYPES), p.choose((13, 30), (32, 64), (3, 9, 16))
    x = p.random(shape, type)
    match p.choose("pad", "concat", "slice"):
        case "pad":
            return p.trial("pad", padded(p, x, p.rng.integers(0, 4, (len(shape), 2)).tolist(), 7))
        case "concat":
            y = p.random((*shape[:-1], p.choose(5, 32)), type)
            values = np.concatenate([x.values, y.values], -1)
            text = f"tensor.concat dim({len(shape) - 1}) {x.name}, {y.name} : ({x.type}, {y.type}) ->"
            return p.trial("concat", (p.tensor(text, values.shape, type), values))
    steps = [p.choose(1, 2, 3) for _ in shape]
    values = x.values[tuple(slice(1, None, step) for step in steps)]
    text = f"tensor.extract_slice {x.name}{[1] * len(shape)} {list(values.shape)} {steps} : {x.type} to"
    return p.trial("slice", (p.tensor(text, values.shape, type), values))


def pack(p):
    type, (m, n), tiles = p.choose(*TYPES), p.choose((64, 64), (37, 50), (16, 130)), p.choose((8, 4), (16, 16), (4, 32))
    values = p.rng.integers(-100, 100, (m, n))
    whole = np.pad(values, [(0, -m % tiles[0]), (0, -n % tiles[1])], constant_values=1)
    outer = p.choose([0, 1], [1, 0])
    tiled = whole.reshape(-1, tiles[0], whole.shape[1] // tiles[1], tiles[1]).transpose(*np.multiply(outer, 2), 1, 3)
    dialect = "linalg" if p.compiler.release >= (3, 3) else "tensor"
    if p.chance(0.5):
        name, x, expected, padding = "pack", p.input((m, n), type, values), tiled, f"{p.constant(1, type)} : {type}"
    else:
        name, x, expected, padding = "unpack", p.input(tiled.shape, type, tiled), values, ""
    text = f"{dialect}.{name} {x.name} {padding and f'padding_value({padding})'} outer_dims_perm = {outer}"
    text += f" inner_dims_pos = [0, 1] inner_tiles = {list(tiles)} into {p.empty(expected.shape, type).name}"
    return p.trial(name, (p.tensor(f"{text} : {x.type} ->", expected.shape, type), expected))


def gather(p):
    (rows, columns, count), type = p.sizes((50, 64, 12), (100, 33, 40), (20, 256, 7)), p.choose(*TYPES)
    table = p.random((rows, columns), type)
    where = p.input((count,), p.choose("i32", "i64"), p.rng.integers(0, rows, count))
    output = p.empty((count, columns), type)
    if p.chance(0.4) and p.compiler.release >= (3, 5):
        result = p.structured("iree_linalg_ext.gather dimension_map = [0]", [table, where], [output])[0]
    else:
        body = f"""%i = arith.index_cast %a : {where.element} to index; %j = linalg.index 1 : index
            %r = tensor.extract {table.name}[%i, %j] : {table.type}"""
        result = p.generic("i->ij", [where], [output], body)[0]
    return p.trial("gather", (result, table.values[where.values]))


def scatter(p):
    (rows, columns, count), type, unique = p.choose((40, 64, 12), (30, 17, 25)), p.choose(*TYPES), p.chance(0.5)
    original, updates = p.small((rows, columns), type), p.small((count, columns), type)
    where = p.input((count, 1), "i32", p.rng.choice(rows, (count, 1), replace=not unique))
    head = f"iree_linalg_ext.scatter dimension_map = [0] unique_indices({str(unique).lower()})"
    expected = original.values.copy()
    np.add.at(expected, where.values[:, 0], updates.values)
    result = p.structured(head, [updates, where], [original], _sum(type))[0]
    return p.trial(f"scatter unique={unique}", (result, expected), bugs=[bugs.REPEATED] * (p.compiler.release < (3, 2)))


def sort(p):
    shape, type = p.choose((5, 12), (70, 9), (16,)), p.choose(*TYPES)
    keys, labels = _distinct(p, shape, type), p.random(shape, "i32")
    order = np.argsort(-keys.values, -1)
    if p.chance(0.5):
        head, inputs = f"iree_linalg_ext.sort dimension({len(shape) - 1})", [keys, labels]
        results = p.structured(
            head, inputs * (p.compiler.release >= (3, 14)), inputs, _greater(type, ", %i: i32, %j: i32")
        )
        expected = [np.take_along_axis(x.values, order, -1) for x in inputs]
        return p.trial("sort", *zip(results, expected), bugs=[bugs.REPEATED] * (p.compiler.release < (3, 2)))
    p.inputs.pop()
    outputs = [p.full((*shape[:-1], 4), type, -100), p.full((*shape[:-1], 4), "i32")]
    best, where = p.structured(f"iree_linalg_ext.topk dimension({len(shape) - 1})", [keys], outputs, _greater(type))
    expected = np.take_along_axis(keys.values, order, -1)[..., :4]
    return p.trial("topk", (best, expected), (where, order[..., :4]), bugs=[bugs.REPEATED])


def scan(p):
    x, axis = (
        p.small(p.choose((6, 64), (40, 21), (3, 256)), p.choose("f32", "i32", "f16", "i64", "f64"), 1),
        p.choose(0, 1),
    )
    outputs = [p.empty(x.shape, x.element), p.full((x.shape[1 - axis],), x.element)]
    inclusive = p.chance(0.7)
    attributes = ""
    if p.compiler.release >= (3, 13) and x.shape[axis] % 32 == 0 and p.chance(0.7):  # across the lanes
        lanes, each = ([size if at == axis else 1 for at in (0, 1)] for size in (8, 4))
        config = f"lane_basis = [{lanes}, [0, 1]], subgroup_basis = [[1, 1], [0, 1]], thread = {each}"
        attributes = configuration(p, f"{config}, workgroup = {[axis, 1 - axis]}", 1, "VectorDistribute")
    head = f"iree_linalg_ext.scan {{{attributes}}} dimension({axis}) inclusive({str(inclusive).lower()})"
    result = p.structured(head, [x], outputs, _sum(x.element))[0]
    expected, known = x.values.cumsum(axis) - x.values * (not inclusive), [bugs.REPEATED] * (not inclusive)
    return p.trial(f"scan {axis} inclusive={inclusive}", (result, expected), bugs=known)


def fft(p):
    """One stage of butterflies."""
    shape, stage = p.choose((32,), (6, 64), (2, 3, 16)), p.choose(1, 2, 4)
    half, parts = 2 ** (stage - 1), [p.random(shape, "f32") for _ in "ri"]
    roots = np.exp(-1j * np.pi * np.arange(half) / half)
    given = [p.input((half,), "f32", each) for each in (roots.real, roots.imag)]
    names, types = typed(*given).split(" : ")
    operands = f"ins({p.constant(stage, 'index')}, {names} : index, {types}) outs({typed(*parts)})"
    results = p.emit(f"iree_linalg_ext.fft {operands} : {parts[0].type}, {parts[1].type}", 2)
    low, high = np.split((parts[0].values + 1j * parts[1].values).reshape(-1, 2 * half), 2, axis=1)
    expected = np.hstack([low + roots * high, low - roots * high]).reshape(shape)
    tensors = [parts[0]._replace(name=name) for name in results]
    return p.trial(f"fft stage {stage}", *zip(tensors, (expected.real, expected.imag)), atol=1e-5)


FAMILIES = [transpose, broadcast, pad_concat_slice, pack, gather, scatter, sort, scan, fft]
