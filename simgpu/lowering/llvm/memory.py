"""Turns memrefs into pointers. No descriptor is left at run time: a view is just SSA values that the pass knows."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from simgpu.ir.attributes import DenseArray, Symbol
from simgpu.ir.core import Op, Value
from simgpu.ir.types import MemRefType
from simgpu.lowering.builder import WORKGROUP, Builder, Index, constant_of, editing
from simgpu.lowering.formulas import Term
from simgpu.lowering.llvm.types import GLOBAL, LDS, stored_bits
from simgpu.lowering.llvm.variables import variable_of
from simgpu.lowering.rewriter import Pattern, Replacement
from simgpu.lowering.structured import static_shape
from simgpu.program.types import I1, I8, I32, INDEX, IntegerType, Type, shape_of, width_of

_DYNAMIC_INDEX = DenseArray([-(2**31)], I32)  # marks an index of a getelementptr that an operand gives


class _View(NamedTuple):
    pointer: Value
    offset: Index  # in elements
    sizes: Sequence[Index]
    strides: Sequence[Index]


def _row_major(build: Builder, pointer: Value, sizes: Sequence[Index]) -> _View:
    return _View(pointer, 0, sizes, [build.product(sizes[axis + 1 :]) for axis in range(len(sizes))])


def _known(value: Value) -> Index:
    constant = constant_of(value)
    return int(constant) if isinstance(constant, int) else value


class Memory:
    def __init__(self, function: Op, pointers: Mapping[Value, Value], sizes: Mapping[tuple[Value, int], Value]) -> None:
        """Takes the new arguments: a pointer for each memref, and a size for each of their dynamic axes."""
        self.name = function.attributes["sym_name"]
        self.globals: list[Op] = []
        self._views: dict[Value, _View] = {}
        with editing(function) as build:
            for memref, pointer in pointers.items():
                if getattr(memref.type, "layout", None) or getattr(memref.type, "space", None):
                    raise function.error(f"{memref.type} is not converted: an argument must be plain and row-major")
                own = [
                    size or build.value("arith.index_castui", [sizes[memref, axis]], INDEX)
                    for axis, size in enumerate(static_shape(memref))
                ]
                self._views[memref] = _row_major(build, pointer, own)
            build.ops += function.body.ops

    def patterns(self) -> dict[str, Pattern]:
        return {
            "memref.alloc": self._allocate,
            "memref.get_global": self._get_constant,
            "memref.subview": self._subview,
            "memref.view": self._retype,
            "memref.collapse_shape": self._retype,
            "memref.dim": self._dim,
            **dict.fromkeys(("memref.load", "vector.load"), self._load),
            **dict.fromkeys(("memref.store", "vector.store"), self._store),
            "vector.maskedload": self._masked_load,
            "vector.maskedstore": self._masked_store,
        }

    def _view(self, op: Op, memref: Value) -> _View:
        if memref not in self._views:
            raise (memref.op or op).error("this memref has no conversion to the LLVM dialect")
        return self._views[memref]

    def _allocate(self, op: Op, build: Builder) -> Replacement:
        type = op.result.type
        if not isinstance(type, MemRefType) or type.space != WORKGROUP or type.layout or op.operands:
            return None
        name, sizes = f"{self.name}_lds{len(self.globals)}", [size or 0 for size in type.shape]
        self.globals.append(variable_of(name, type, LDS, op.line))
        pointer = build.value("llvm.mlir.addressof", [], LDS, global_name=Symbol(name))
        self._views[op.result] = _row_major(build, pointer, sizes)
        return op.results

    def _get_constant(self, op: Op, build: Builder) -> Replacement:
        pointer = build.value("llvm.mlir.addressof", [], GLOBAL, global_name=op.attributes["name"])
        self._views[op.result] = _row_major(build, pointer, [size or 0 for size in static_shape(op.result)])
        return op.results

    def _subview(self, op: Op, build: Builder) -> Replacement:
        (source,), *dynamic = op.segments()
        starts, sizes, steps = map(op.mixed, ("static_offsets", "static_sizes", "static_strides"), dynamic)
        view = self._view(op, source)
        if len(sizes) != len(static_shape(op.result)):
            return None
        strides = list(map(build.multiply, view.strides, steps))
        self._views[op.result] = _View(view.pointer, self._offset(build, view, starts), sizes, strides)
        return op.results

    def _retype(self, op: Op, build: Builder) -> Replacement:
        """The whole of a buffer, in another static shape."""
        source, shape = op.operands[0], static_shape(op.result)
        if None in shape or getattr(source.type, "layout", None) or any(_known(each) != 0 for each in op.operands[1:]):
            return None
        self._views[op.result] = _row_major(build, self._view(op, source).pointer, [size or 0 for size in shape])
        return op.results

    def _dim(self, op: Op, build: Builder) -> Replacement:
        axis = _known(op.operands[1])
        return build.index(self._view(op, op.operands[0]).sizes[axis]) if isinstance(axis, int) else None

    def _offset(self, build: Builder, view: _View, indices: Sequence[Index]) -> Index:
        known = (_known(index) if isinstance(index, Value) else index for index in indices)
        return build.total([view.offset, *map(build.multiply, known, view.strides)])

    def _place(self, op: Op, build: Builder, operands: Sequence[Value]) -> tuple[Value, Index]:
        """Takes a memref and its indices. Gives its pointer, and the element's offset."""
        view = self._view(op, operands[0])
        return view.pointer, self._offset(build, view, operands[1:])

    def _address(self, op: Op, build: Builder, operands: Sequence[Value]) -> tuple[Value, int]:
        """With its alignment. A vector of packed elements starts on a byte, as `lower-transfers` sees to."""
        (pointer, offset), bits = self._place(op, build, operands), stored_bits(operands[0].type)
        if bits < 8:
            return _advanced(build, pointer, build.divide(build.multiply(offset, bits), 8), I8), 1
        return _advanced(build, pointer, offset, IntegerType(bits)), bits // 8

    def _load(self, op: Op, build: Builder) -> Value:
        type, bits = op.result.type, stored_bits(op.result.type)
        if shape_of(type) or bits == width_of(type) >= 8:
            address, alignment = self._address(op, build, op.operands)
            return build.value("llvm.load", [address], type, alignment=alignment)
        if bits < 8:
            stored = _load_packed(build, *self._place(op, build, op.operands), bits)
        else:
            address, alignment = self._address(op, build, op.operands)
            stored = build.value("llvm.load", [address], IntegerType(bits), alignment=alignment)
        return build.cast("arith.bitcast", build.resize(stored, IntegerType(width_of(type))), type)

    def _store(self, op: Op, build: Builder) -> Replacement:
        value, bits = op.operands[0], stored_bits(op.operands[0].type)
        if bits < 8 and not shape_of(value.type):
            raise op.error(f"one {value.type} cannot be stored, since it shares its byte")
        if bits > width_of(value.type):
            value = build.resize(value, IntegerType(bits), signed=value.type != I1)
        address, alignment = self._address(op, build, op.operands[1:])
        build.op("llvm.store", [value, address], alignment=alignment)
        return []

    def _masked_load(self, op: Op, build: Builder) -> Value:
        address, alignment = self._address(op, build, op.operands[:-2])
        return build.value("llvm.intr.masked.load", [address, *op.operands[-2:]], op.result.type, alignment=alignment)

    def _masked_store(self, op: Op, build: Builder) -> Replacement:
        *place, mask, value = op.operands
        address, alignment = self._address(op, build, place)
        build.op("llvm.intr.masked.store", [value, address, mask], alignment=alignment)
        return []


def _advanced(build: Builder, pointer: Value, count: Index, unit: Type) -> Value:
    if count == 0:
        return pointer
    operands = [pointer, build.index(count)]
    return build.value("llvm.getelementptr", operands, pointer.type, elem_type=unit, rawConstantIndices=_DYNAMIC_INDEX)


def _load_packed(build: Builder, pointer: Value, offset: Index, bits: int) -> Value:
    """An i32 whose low bits are the element. It may lie across two bytes."""
    first = Term(build, build.index(build.multiply(offset, bits)))

    def byte(bit: Term) -> Term:
        loaded = build.value("llvm.load", [_advanced(build, pointer, (bit >> 3).value, I8)], I8, alignment=1)
        return Term(build, loaded).cast("extui", I32)

    both = byte(first) | byte(first + (bits - 1)) << 8 if 8 % bits else byte(first)
    return (both >> (first & 7).cast("index_cast", I32)).value
