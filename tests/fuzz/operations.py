"""Edits of parsed IR. What they give can still be read, in the generic form, so only a verifier stops it."""

import re
from dataclasses import replace

from simgpu.ir.affine import AffineMap
from simgpu.ir.attributes import DenseArray, Integer, Opaque
from simgpu.ir.core import Block, Op, Region, Value
from simgpu.ir.mlir import read_attribute, read_type
from simgpu.ir.mlir.form import forms_of
from simgpu.program.types import Shaped, with_element

_TYPES = ("i1", "i8", "i32", "i64", "index", "f16", "f32", "vector<3xf32>", "vector<2x2xi32>", "memref<4xf32>")
_TYPES += ("tensor<4xf32>", "tensor<?xi32>", "!llvm.ptr", "!llvm.struct<(i32, f32)>", "complex<f32>", "!odd.thing")
_ATTRIBUTES = ("0", "-1", "99", "1.5", "true", '"text"', "[]", "[5]", "[[0], [7]]", "array<i64: 1, 9>", "f32")
_ATTRIBUTES += ("@nobody", "#odd.thing<what>", "affine_map<(d0) -> (d0, d0)>", "dense<1> : vector<2xi32>", "{a = 1}")


def operations_in(module):
    """Each with the values that it may use."""

    def within(op, visible):
        for block in (block for region in op.regions for block in region.blocks):
            own = [*visible, *block.arguments]
            for inner in block.ops:
                yield inner, block, own
                yield from within(inner, own)
                own = [*own, *inner.results]

    return list(within(module, []))


def rewire(module, chance):
    """Gives an operation another operand of the same type, which keeps it valid."""
    choices = [
        (op, at, other)
        for op, _, visible in operations_in(module)
        for at, operand in enumerate(op.operands)
        for other in visible
        if other.type == operand.type and other is not operand
    ]
    if choices:
        op, at, other = chance.choice(choices)
        op.operands[at] = other


def spoil(op, block, visible, chance):
    """Changes the number or the type of its operands, results, regions or attributes."""
    edits = [_add_result, _add_attribute]
    edits += [_drop_operand, *[_retype_operand] * 4] * bool(op.operands) + [_add_operand] * bool(visible)
    edits += [_retype_result] * 3 * bool(op.results)
    edits += [_drop_attribute, _retype_attribute, _nudge_attribute, _nudge_attribute] * bool(op.attributes)
    edits += [_change_regions] * (3 if op.regions else 1)
    chance.choice(edits)(op, block, visible, chance)


def _another_type(type, chance):
    """Usually one that is nearly right."""
    if isinstance(type, Shaped) and chance.random() < 0.6:
        shape = type.shape
        return replace(type, shape=chance.choice((shape[1:], (2, *shape), (*shape[:-1], 3), (5, *shape[1:]))))
    other = read_type(chance.choice(_TYPES))
    return with_element(type, other) if not isinstance(other, Shaped) and chance.random() < 0.7 else other


def _drop_operand(op, block, visible, chance):
    at = chance.randrange(len(op.operands))
    del op.operands[at]
    _resize_segment(op, at, -1)


def _add_operand(op, block, visible, chance):
    at = chance.randrange(len(op.operands) or 1)
    op.operands.insert(at, chance.choice((chance.choice(visible), *op.operands[at : at + 1])))
    _resize_segment(op, at, 1)


def _resize_segment(op, operand, change):
    sizes = list(op.attributes.get("operandSegmentSizes", ()))
    for at in range(len(sizes)):
        if operand < sum(sizes[: at + 1]):
            sizes[at] += change
            op.attributes["operandSegmentSizes"] = tuple(sizes)
            return


def _retype_operand(op, block, visible, chance):
    """To a value in sight or, failing that, to a new one. Operands and results of the same type may follow."""
    at = chance.randrange(len(op.operands))
    old, new = op.operands[at].type, _another_type(op.operands[at].type, chance)
    value = next((value for value in visible if value.type == new), None) or _define_before(op, block, Value(new))
    op.operands[at] = value
    if chance.random() < 0.5:
        op.operands = [value if operand.type == old else operand for operand in op.operands]
        for result in [result for result in op.results if result.type == old]:
            _retype(op, block, result, new)


def _retype_result(op, block, visible, chance):
    result = chance.choice(op.results)
    _retype(op, block, result, _another_type(result.type, chance))


def _define_before(op, block, value):
    name = {"memref": "memref.alloca", "tensor": "tensor.empty", "!llvm.": "llvm.mlir.zero"}.get(str(value.type)[:6])
    attributes = {"operandSegmentSizes": (0, 0)} if name == "memref.alloca" else {}
    block.ops.insert(block.ops.index(op), Op(name or "ub.poison", [], [value], attributes))
    return value


def _retype(op, block, result, type):
    """Whatever used the result gets a stand-in, so that this operation is the only one at fault."""
    op.results[op.results.index(result)] = Value(type)
    _define_before(op, block, result)


def _add_result(op, block, visible, chance):
    op.results = [*op.results, Value(read_type(chance.choice(_TYPES)))]


def _drop_attribute(op, block, visible, chance):
    del op.attributes[chance.choice(sorted(op.attributes))]


def _retype_attribute(op, block, visible, chance):
    op.attributes[chance.choice(sorted(op.attributes))] = read_attribute(chance.choice(_ATTRIBUTES))


def _add_attribute(op, block, visible, chance):
    names = sorted({name for form in forms_of(op.name) for name in form.kinds}) or ["value"]
    op.attributes[chance.choice(names)] = read_attribute(chance.choice(_ATTRIBUTES))


def _nudge_attribute(op, block, visible, chance):
    def nudged(value):
        if isinstance(value, tuple) and value:
            at = chance.randrange(len(value))
            middle = chance.choice(((), value[at : at + 1] * 2, (nudged(value[at]),), (nudged(value[at]),)))
            entries = value[:at] + middle + value[at + 1 :]
            return DenseArray(entries, value.element) if isinstance(value, DenseArray) else entries
        if isinstance(value, AffineMap):
            return replace(
                value,
                results=chance.choice((value.results[1:], value.results[::-1], value.results[:1] * len(value.results))),
            )
        if isinstance(value, Opaque) and value.body:
            return replace(
                value, body=re.sub(r"\w+", lambda word: chance.choice((word[0], word[0], "1", "odd")), value.body)
            )
        return value + chance.choice((-1, 1, 2, 64)) if type(value) in (int, Integer) else value

    name = chance.choice(sorted(op.attributes))
    op.attributes[name] = nudged(op.attributes[name])


def _change_regions(op, block, visible, chance):
    blocks = [block for region in op.regions for block in region.blocks]
    match chance.randrange(5) if blocks else 0:
        case 0:
            op.regions.append(Region([Block()]))
        case 1:
            op.regions.pop()
        case 2:
            chance.choice(op.regions).blocks = []
        case 3:
            chance.choice(blocks).arguments.append(Value(read_type(chance.choice(_TYPES))))
        case 4:
            del chance.choice(blocks).ops[-1:]
