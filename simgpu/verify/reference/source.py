"""A function to evaluate, and where its tensors lie among the arguments of the kernel that is made from it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from simgpu.errors import InputError
from simgpu.ir.core import Op, Value
from simgpu.ir.mlir import read_type
from simgpu.ir.types import MemRefType, TensorType
from simgpu.ir.verifier import verify
from simgpu.numerics.dtypes import Array
from simgpu.program.types import FloatType, IndexType, IntegerType, Type, element_of
from simgpu.verify.reference.buffers import LOADS, STORES, Cell, View
from simgpu.verify.reference.evaluator import Evaluator, Seen
from simgpu.verify.reference.intervals import Interval, dtype_of, zeros
from simgpu.verify.reference.shapes import shape_with
from simgpu.verify.reference.storage import byte_size, from_bytes
from simgpu.verify.reference.tensors import BITCASTS
from simgpu.verify.reference.tolerance import Tolerance

_SUBSPANS = ("hal.interface.binding.subspan", "stream.binding.subspan")
_NO_DATA = ("!hal.fence", "!hal.buffer_view", "!hal.buffer")  # a view that is never imported only receives a result
_SCALARS = (IntegerType, IndexType, FloatType)


@dataclass(frozen=True)
class Slot:
    """A tensor or scalar that a kernel is given. Several tensors may lie in one buffer."""

    argument: int
    element: Type
    shape: tuple[int, ...]
    read: bool = True
    written: bool = False
    offset: int = 0  # in bytes
    scalar: bool = False
    encoding: str = ""  # stands for a layout that is yet to be chosen, so the shape is that of the plain tensor

    @property
    def size(self) -> int:
        return byte_size(self.shape, self.element)

    def __str__(self) -> str:
        return f"arg{self.argument}" + (f" from byte {self.offset}" if self.offset else "")


class Outcome(NamedTuple):
    results: dict[Slot, Interval]  # what each written slot may hold afterwards
    seen: Seen


class Source:
    """Either a function from tensors to tensors, or one of IREE's dispatches, which loads and stores bindings."""

    def __init__(
        self, function: Op, module: Op | None = None, constants: Sequence[int] = (), sizes: Sequence[int] = ()
    ) -> None:
        """`constants` are a dispatch's, as bits. `sizes` are the dynamic ones in the arguments' types, in order."""
        verify((module or function).walk())
        if not function.regions or len(function.regions[0].blocks) != 1:
            raise function.error("the NumPy reference takes a function of one block")
        self.function, self.module, self.constants, self.symbols = function, module, constants, _symbols(module)
        self._sizes = iter(sizes)
        self.places: dict[Value, Slot] = {}
        self.used: list[Slot] = []  # in the order of their loads, then of their stores
        self.is_dispatch = any(op.name in (*_SUBSPANS, *STORES) for op in function.body.ops) or any(
            isinstance(argument.type, MemRefType) for argument in function.body.arguments
        )
        if self.is_dispatch:
            self._find_bindings()
        else:
            self._find_arguments()

    @property
    def slots(self) -> list[Slot]:
        """Less the results of a function, whose shapes are known once it has been evaluated."""
        return list(dict.fromkeys((*self.used, *self.places.values())))

    @property
    def inputs(self) -> list[Slot]:
        return [slot for slot in self.slots if slot.read]

    @property
    def dynamic(self) -> list[Slot]:
        """Those whose types leave a size open."""
        types = argument_types(self.function)
        return list({slot: None for value, slot in self.places.items() if "?" in str(types.get(value, value.type))})

    def meaning_of(self, slot: Slot) -> Type:
        """The type that its bits are taken as: floats of less than a byte arrive as integers."""
        for op in (op for op in self.function.body.ops if op.name in BITCASTS):
            if (
                isinstance(element := element_of(op.result.type), FloatType)
                and self.slot_behind(op.operands[0]) == slot
            ):
                return element
        return slot.element

    def slot_behind(self, value: Value) -> Slot | None:
        """The one that a value is loaded, reshaped or converted from."""
        while value not in self.places and value.op and value.op.operands:
            value = value.op.operands[0]
        return self.places.get(value)

    def check_sizes(self, tolerance: Tolerance) -> Seen:
        """Raises a `SizeError` unless they fit together."""
        evaluator = Evaluator(tolerance, self.symbols, constants=self.constants, sizes_only=True)
        self._evaluate(evaluator, {slot: zeros(slot.element, slot.shape) for slot in self.slots})
        return evaluator.seen

    def evaluate(self, inputs: dict[Slot, Array], tolerance: Tolerance) -> Outcome:
        evaluator = Evaluator(tolerance, self.symbols, constants=self.constants)
        starts = {
            slot: Interval.point(inputs[slot]) if slot in inputs else Interval.anything(slot.element, slot.shape)
            for slot in self.slots
        }
        return Outcome(self._evaluate(evaluator, starts), evaluator.seen)

    def _evaluate(self, evaluator: Evaluator, starts: dict[Slot, Interval]) -> dict[Slot, Interval]:
        body = self.function.body
        with np.errstate(all="ignore"):
            if self.is_dispatch:
                cells = {slot: Cell(start) for slot, start in starts.items()}
                evaluator.values |= self._scalar_arguments()
                evaluator.values |= {value: View(cells[slot], slot.shape) for value, slot in self.places.items()}
                evaluator.run(op for op in body.ops[:-1] if op.name not in _SUBSPANS)
                results = {slot: cell.contents for slot, cell in cells.items() if slot.written}
            else:
                intervals = evaluator.call(
                    body, [self.places.get(a) and starts[self.places[a]] for a in body.arguments]
                )
                types = [_returned_type(value) for value in body.ops[-1].operands]
                results = {
                    Slot(
                        len(body.arguments) + number, element_of(type), interval.shape, read=False, written=True
                    ): interval
                    for number, (interval, type) in enumerate(zip(intervals, types))
                }
            return {slot: interval.rounded(dtype_of(slot.element)) for slot, interval in results.items()}

    def _find_arguments(self) -> None:
        for number, (argument, type) in enumerate(argument_types(self.function).items()):
            if isinstance(type, _SCALARS):
                self.places[argument] = Slot(number, type, (), scalar=True)
            elif str(type) not in _NO_DATA:
                tensor = self._plain(type, self.function)
                self.places[argument] = Slot(number, tensor.element, self._shape(tensor))

    def _shape(self, tensor: TensorType) -> tuple[int, ...]:
        """A dispatch's own operations give its sizes later."""
        return tuple(next(self._sizes, 0) if size is None else size for size in tensor.shape)

    def _scalar_arguments(self) -> dict[Value, Any]:
        """Before IREE has its interface, push constants are arguments, as bindings are."""
        arguments = self.function.body.arguments
        scalars = [argument for argument in arguments if isinstance(argument.type, _SCALARS)]
        if len(scalars) > len(self.constants):
            raise self.function.error(f"the values of its {len(scalars)} scalar arguments are not known")
        return dict.fromkeys(arguments) | {
            value: Interval.point(from_bytes(np.array([bits], "<u8").view(np.uint8), (), value.type)).wide()
            for value, bits in zip(scalars, self.constants)
        }

    def _find_bindings(self) -> None:
        evaluator, body = Evaluator(Tolerance(), constants=self.constants), self.function.body
        evaluator.values |= self._scalar_arguments()
        roots: dict[Value, Value] = {}
        for number, argument in enumerate(body.arguments):
            if "dispatch.tensor<" in str(argument.type) or isinstance(argument.type, MemRefType):
                tensor = self._plain(argument.type, self.function)
                self.places[argument] = Slot(number, tensor.element, self._shape(tensor), read=False)
        for op in body.ops[:-1]:
            if op.name in _SUBSPANS:
                self.places[op.result] = self._subspan(op, evaluator)
            elif (tie := _tie(op)) and tie[0] in self.places and tie[0] in body.arguments:
                binding, *sizes = tie
                shape = shape_with(self._plain(binding.type, op).shape, self._numbers(op, sizes, evaluator))
                self.places[binding] = replace(self.places[binding], shape=shape)
                roots |= {op.result: binding} if op.name == "flow.dispatch.tie_shape" else {}
            elif op.results and all(isinstance(value.type, _SCALARS) for value in (*op.operands, *op.results)):
                if all(operand in evaluator.values for operand in op.operands):
                    with np.errstate(all="ignore"):
                        evaluator.run([op])
            elif op.results and isinstance(op.results[0].type, MemRefType) and op.operands:
                roots[op.results[0]] = roots.get(op.operands[0], op.operands[0])
        loaded = [op.operands[0] for op in self.function.walk() if op.name in (*LOADS, "iree_codegen.load_from_buffer")]
        stored = [op.operands[1] for op in body.ops if op.name in (*STORES, "iree_codegen.store_to_buffer")]
        for op in body.ops:  # linalg on whole memrefs
            if op.name.startswith("linalg.") and op.regions and not op.results:
                loaded += op.operands
                stored += op.operands[-len(op.body.ops[-1].operands) :]
        read, written = ({self.places.get(roots.get(value, value)) for value in each} for each in (loaded, stored))
        if not written - {None}:
            raise self.function.error("it stores no whole tensor")
        # What is declared read-write keeps its contents wherever it is not stored to.
        read |= {slot for value, slot in self.places.items() if "<readwrite:" in str(value.type)}
        self.places = {
            value: replace(slot, read=slot in read, written=slot in written) for value, slot in self.places.items()
        }
        self.used = [self.places[root] for value in loaded + stored if (root := roots.get(value, value)) in self.places]

    def _subspan(self, op: Op, evaluator: Evaluator) -> Slot:
        tensor, operands = self._plain(op.result.type, op), op.operands
        if op.name.startswith("stream"):
            binding, operands = self.function.body.arguments.index(operands[0]), operands[1:]
        else:
            binding = int(op.attributes["binding"])
        numbers = self._numbers(op, operands, evaluator)
        offset = numbers.pop(0) if len(numbers) > tensor.shape.count(None) else 0
        shape, encoding = shape_with(tensor.shape, numbers), str(tensor.encoding or "")
        return Slot(binding, tensor.element, shape, read=False, offset=offset, encoding=encoding)

    @staticmethod
    def _numbers(op: Op, operands: list[Value], evaluator: Evaluator) -> list[int]:
        if not all(operand in evaluator.values for operand in operands):
            raise op.error("its offset or its sizes depend on data")
        return [int(evaluator.values[operand]) for operand in operands]

    @staticmethod
    def _plain(type: Type, op: Op) -> TensorType:
        if bound := re.fullmatch(r"!\w+\.dispatch\.tensor<\w+:(.*)>", str(type), re.DOTALL):
            type = read_type(bound[1])
        if isinstance(type, MemRefType) and (op.name in _SUBSPANS or type.layout is None):
            return TensorType(type.shape, type.element)
        if not isinstance(type, TensorType):
            raise op.error(f"the NumPy reference takes scalars and tensors, not {str(type)[:80]}")
        try:
            dtype_of(type)
        except InputError as error:
            raise op.error(error.cause) from None
        return type


def _returned_type(value: Value) -> Type:
    return value.op.operands[0].type if value.op and value.op.name == "hal.tensor.export" else value.type


def _tie(op: Op) -> list[Value]:
    """A binding and its dynamic sizes, if the operation states them."""
    if op.name in (*LOADS, *STORES):
        binding, sizes = op.segments()[op.name in STORES :][:2]
        return binding + sizes
    return op.operands if op.name == "flow.dispatch.tie_shape" else []


def _symbols(module: Op | None) -> dict[str, Op]:
    symbols: dict[str, Op] = {}
    for op in module.walk() if module else ():
        if op.name.endswith(".func") or op.name == "util.global":
            symbols.setdefault(op.attributes["sym_name"], op)
        elif op.name == "util.initializer":
            symbols |= {store.attributes["global"].name: op for store in op.walk() if store.name == "util.global.store"}
    return symbols


def argument_types(function: Op) -> dict[Value, Type]:
    """A buffer view has the type of the tensor that it is imported as."""
    imports = {op.operands[0]: op.result.type for op in function.body.ops if op.name == "hal.tensor.import"}
    return {argument: imports.get(argument, argument.type) for argument in function.body.arguments}
