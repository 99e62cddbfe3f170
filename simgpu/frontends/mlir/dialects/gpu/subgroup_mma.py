"""`gpu.subgroup_mma_*`, whose matrices a wave holds between its lanes.

MLIR leaves the layout open, and has no lowering for AMD's GPUs. Here each lane holds a run of a matrix's elements, in
row-major order, and a product is summed in ascending k.
"""

from typing import NamedTuple

import numpy as np

from simgpu.fidelity import Level
from simgpu.frontends.mlir import views
from simgpu.frontends.mlir.combiners import combiner
from simgpu.frontends.mlir.memref_layouts import stored_bits
from simgpu.frontends.mlir.translator import Translator
from simgpu.frontends.mlir.views import View
from simgpu.hardware import lanes
from simgpu.ir import core as ir
from simgpu.ir.core import Op
from simgpu.ir.mma_matrix import MmaMatrix, mma_matrix
from simgpu.numerics.dtypes import Array
from simgpu.ops.registry import operation
from simgpu.program import indices
from simgpu.program.opcodes import Opcode
from simgpu.program.poison import Undefined
from simgpu.program.ssa import Value
from simgpu.program.types import F32, I1, I32, I64, INDEX, IntegerType, Type, VectorType, dtype_of, width_of
from simgpu.program.values import Pointer

_IN_ARITH = {"maxf": "maximumf", "minf": "minimumf", "divs": "divsi", "divu": "divui", "negatef": "negf"}
_MAX_SIDE = 128


class Fragment(NamedTuple):
    """What a lane holds of a matrix. Integers are signless, as arith has them."""

    elements: Value


@operation("gpu.subgroup_mma_load_matrix")
def load(op: Op, build: Translator, view: View, *corner: Value) -> Fragment:
    matrix = _matrix(build, op.result)
    pointer, mask = _addresses(op, build, matrix, view, corner)
    return Fragment(build.load(pointer, _type(build, matrix), mask=mask))


@operation("gpu.subgroup_mma_store_matrix")
def store(op: Op, build: Translator, fragment: Fragment, view: View, *corner: Value) -> None:
    pointer, mask = _addresses(op, build, _matrix(build, op.operands[0]), view, corner)
    build.store(pointer, fragment.elements, mask=mask)


@operation("gpu.subgroup_mma_constant_matrix")
def constant(op: Op, build: Translator, value: Value) -> Fragment:
    type = _type(build, _matrix(build, op.result))
    return Fragment(indices.spread(build, build.repack(value, type.element), type.shape))


@operation("gpu.subgroup_mma_compute")
def compute(op: Op, build: Translator, a: Fragment, b: Fragment, c: Fragment) -> Fragment:
    """Floats are summed in at least f32. `a_transpose` and `b_transpose` only say how the operands were loaded."""
    _require_whole_wave(build)
    of_a, of_b, of_c = (_matrix(build, operand) for operand in op.operands)
    wide = I32 if isinstance(of_c.element, IntegerType) else max(F32, of_a.element, of_c.element, key=width_of)
    rows, columns = np.divmod(_places(build, of_c) % (of_c.rows * of_c.columns), of_c.columns)
    factors = (
        _converted(build, _lines(build, a, of_a, rows, across=True), of_a, wide),
        _converted(build, _lines(build, b, of_b, columns, across=False), of_b, wide),
    )
    start = _converted(build, c.elements, of_c, wide)
    total = build.reduce(Opcode.CONTRACT, start, *factors, type=start.type, immediate=combiner(build, "add", wide))
    return Fragment(_converted(build, total, of_c._replace(element=wide), c.elements.element))


@operation("gpu.subgroup_mma_elementwise")
def elementwise(op: Op, build: Translator, *fragments: Fragment) -> Fragment:
    (kind,), type = op.flags("opType"), _type(build, _matrix(build, op.result))
    operands = [fragment.elements for fragment in fragments]
    if kind == "negates":
        kind, operands = "subi", [build.zeros(type), *operands]
    return Fragment(build.emit(f"arith.{_IN_ARITH.get(kind, kind)}", *operands, type=type))


@operation("gpu.subgroup_mma_extract_thread_local")
def extract(op: Op, build: Translator, fragment: Fragment, slot: Value) -> Value:
    build.inexact(Level.ASSUMED)  # which element that is
    element = build.emit("llvm.extractelement", fragment.elements, slot, type=fragment.elements.element)
    return build.repack(element, op.result.type)


@operation("gpu.subgroup_mma_insert_thread_local")
def insert(op: Op, build: Translator, value: Value, fragment: Fragment, slot: Value) -> Fragment:
    build.inexact(Level.ASSUMED)
    element = build.repack(value, fragment.elements.element)
    return Fragment(build.emit("llvm.insertelement", fragment.elements, element, slot))


def _matrix(build: Translator, value: ir.Value) -> MmaMatrix:
    matrix = mma_matrix(value.type)
    assert matrix
    if max(matrix.rows, matrix.columns) > _MAX_SIDE:
        raise build.op.error(f"a matrix of more than {_MAX_SIDE} rows or columns is not modelled")
    return matrix


def _type(build: Translator, matrix: MmaMatrix) -> VectorType:
    element = IntegerType(matrix.element.width) if isinstance(matrix.element, IntegerType) else matrix.element
    return VectorType((-(-matrix.rows * matrix.columns // build.wave),), element)


def _places(build: Translator, matrix: MmaMatrix) -> Array:
    """[lane, slot] = an element's place in row-major order. The last lanes' may be past the end."""
    return np.arange(build.wave * _type(build, matrix).shape[0]).reshape(build.wave, -1)


def _by_lane(build: Translator, table: Array, element: Type) -> Value:
    return build.constant_array(table.astype(dtype_of(element))[None, None], VectorType(table.shape[1:], element))


def _require_whole_wave(build: Translator) -> None:
    active = lanes.ballot(build, build.constant(1, I1), I64)
    is_whole = indices.compare(build, "eq", active, build.constant((1 << build.wave) - 1, I64))
    build.require(is_whole, kind=lanes.INACTIVE_LANES, message=f"it needs all {build.wave} lanes of its wave")


def _addresses(
    op: Op, build: Translator, matrix: MmaMatrix, view: View, corner: tuple[Value, ...]
) -> tuple[Pointer, Value | None]:
    """Of a lane's elements, and which of them exist. `leadDimension` counts the memref's elements, as in SPIR-V."""
    size, places = width_of(matrix.element) // 8, _places(build, matrix)
    if width_of(view.element) != 8 * size or view.swizzle or (view.strides and view.strides[-1].integer != 1):
        raise op.error(f"it is modelled only on a memref of {8 * size}-bit elements whose last stride is 1")
    _require_whole_wave(build)
    start = views.pointer_to(build, view, corner)
    differs = Undefined(np.not_equal, "the lanes do not agree on where the matrix is")
    offset = build.promise(start.offset, differs, lanes.uniform(build, start.offset))
    outer, inner = np.divmod(places, matrix.columns)[:: -1 if op.attributes.get("transpose") else 1]
    lead = indices.multiply(build, int(op.attributes["leadDimension"]), stored_bits(view.element) // 8)
    terms = (offset,), (_by_lane(build, outer, INDEX), lead), (_by_lane(build, inner, INDEX), size)
    exists = places < matrix.rows * matrix.columns
    return start._replace(offset=indices.linear(build, *terms)), None if exists.all() else _by_lane(build, exists, I1)


def _lines(build: Translator, fragment: Fragment, matrix: MmaMatrix, wanted: Array, *, across: bool) -> Value:
    """Each lane gets the rows of the matrix, or else the columns, that `wanted[lane]` lists."""
    held, wave = fragment.elements, build.wave
    # Where a row repeats one element, every lane finds it in its own column.
    repeated = indices.shuffle(build, np.arange(held.shape[0]).repeat(wave).tolist(), held)
    controls = [build.active()]
    whole = build.move(
        Opcode.TRANSPOSE_LANES, repeated, immediate=wave, controls=controls, type=repeated.type, across_lanes=True
    )
    order = np.arange(matrix.rows * matrix.columns).reshape(matrix.rows, -1)
    order = order if across else order.T
    lines, type = indices.shuffle(build, order.ravel().tolist(), whole, shape=order.shape), held.element
    picked = [
        build.move(
            Opcode.EXTRACT_AT, lines, controls=[lanes.pattern(build, line)], type=VectorType(order.shape[1:], type)
        )
        for line in wanted.T
    ]
    return indices.concatenate(build, *picked, shape=(len(picked), order.shape[1]))


def _converted(build: Translator, values: Value, matrix: MmaMatrix, element: Type) -> Value:
    type = VectorType(values.shape, element)
    if isinstance(matrix.element, IntegerType):
        return indices.resize(build, values, type, is_signed=matrix.element.signedness != "u")
    if values.element == element:
        return values
    return build.emit("arith.extf" if width_of(element) > width_of(values.type) else "arith.truncf", values, type=type)
