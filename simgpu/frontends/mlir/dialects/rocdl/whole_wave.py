"""Whole wave mode, in which all lanes compute, whether or not they are active.

`strict.wwm` asks for it for everything that its operand is computed from, back to the `set.inactive` that say what the
inactive lanes start with. Those operations have been translated already, so they are translated again.
"""

import re

from simgpu.frontends.mlir.translator import Translator
from simgpu.hardware import lanes
from simgpu.ir import core as ir
from simgpu.ir.core import Op
from simgpu.ops.registry import operation
from simgpu.program import indices
from simgpu.program.graphs import reverse_postorder
from simgpu.program.ssa import Value
from simgpu.program.types import I1, I64
from simgpu.program.values import Datum

_SET_INACTIVE = "rocdl.set.inactive"
_NOT_ARITHMETIC = re.compile(r"buffer|call|asm|time|counter|reg\b|sendmsg")


@operation(_SET_INACTIVE)
def set_inactive(op: Op, build: Translator, value: Value, otherwise: Value) -> Value:
    return value


@operation("rocdl.strict.wwm", "rocdl.wwm")
def whole_wave(op: Op, build: Translator, result: Value) -> Value:
    active, everywhere = build.active(), dict[ir.Value, Datum]()
    is_partial = indices.compare(
        build, "ne", lanes.ballot(build, build.constant(1, I1), I64), build.constant((1 << build.wave) - 1, I64)
    )
    with build.whole_wave():
        for value in reversed(reverse_postorder(op.operands, lambda value: _sources(build, value))):
            source, own = value.op, build[value]
            operands = [everywhere[each] for each in _sources(build, value)]
            if source and source.name == _SET_INACTIVE:
                own = indices.select(build, active, own, *operands)
            elif source and operands and "wwm" in source.name:
                (own,) = operands
            elif source and operands:
                own = build.emit(source.name, *operands, type=value.type, **source.attributes)
            elif not _is_in_all_lanes(source, own):
                name = value.name or "an operand"
                build.refuse(f"what inactive lanes have for {name} is not modelled: use set.inactive", is_partial)
            everywhere[value] = own
    return everywhere[op.operands[0]]


def _sources(build: Translator, value: ir.Value) -> list[ir.Value]:
    """What it is computed from in all lanes, if it is computed by arithmetic or moves alone."""
    op = value.op
    if not op or op.regions or len(op.results) != 1 or _NOT_ARITHMETIC.search(op.name):
        return []
    if op.name == _SET_INACTIVE:
        return op.operands[1:]
    return op.operands if all(_is_plain(build[operand]) for operand in op.operands) else []


def _is_plain(datum: object) -> bool:
    """Whether it is a value or a struct of them, and so leads to no memory."""
    return isinstance(datum, Value) or (type(datum) is tuple and all(map(_is_plain, datum)))


def _is_in_all_lanes(source: Op | None, datum: object) -> bool:
    """As constants, poison and ids are."""
    has_no_operands = source is not None and not source.operands and not source.regions
    return has_no_operands or (isinstance(datum, Value) and datum.invariant)
