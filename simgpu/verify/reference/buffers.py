"""Bindings and memrefs, as far as sources use them: loaded, stored and reshaped whole. Also calls of dispatches."""

from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple

import numpy as np

from simgpu.ir.core import Op
from simgpu.ir.types import TensorType
from simgpu.verify.reference.evaluator import Evaluator, meaning
from simgpu.verify.reference.intervals import Interval, wrap
from simgpu.verify.reference.shapes import shape_with
from simgpu.verify.reference.tensors import extracted, inserted, window

LOADS = ("iree_tensor_ext.dispatch.tensor.load", "flow.dispatch.tensor.load")
STORES = ("iree_tensor_ext.dispatch.tensor.store", "flow.dispatch.tensor.store")


@dataclass
class Cell:
    contents: Interval


class View(NamedTuple):
    """A reshaped memref shares the cell of its source."""

    cell: Cell
    shape: tuple[int, ...]

    def read(self) -> Interval:
        return self.cell.contents.map(lambda end: end.reshape(self.shape))

    def write(self, contents: Interval) -> None:
        shape = self.cell.contents.shape
        self.cell.contents = contents.map(lambda end: end.reshape(shape))


def _holding(contents: Interval) -> View:
    return View(Cell(contents), contents.shape)


@meaning("hal.interface.constant.load")
def _push_constant(evaluator: Evaluator, op: Op) -> Interval:
    if op.attributes["ordinal"] >= len(evaluator.constants):
        raise op.error("the value of this push constant is not known")
    return Interval.point(wrap(np.array(evaluator.constants[op.attributes["ordinal"]], np.int64), 32))


@meaning(*LOADS)
def _load(evaluator: Evaluator, op: Op, view: View, *_: Interval) -> Interval:
    return extracted(view.read(), window(evaluator, op, op.segments()[2:], view.shape), op.result.type)


@meaning("iree_codegen.load_from_buffer")
def _load_whole(_: Evaluator, op: Op, view: View) -> Interval:
    return view.read()


@meaning(*STORES, "iree_codegen.store_to_buffer")
def _store(evaluator: Evaluator, op: Op, value: Interval, view: View, *_: Interval) -> list[Interval]:
    where = window(evaluator, op, op.segments()[3:], view.shape) if op.name in STORES else (...,)
    view.write(inserted(value, view.read(), where))
    return []


@meaning("memref.alloc", "memref.alloca")
def _allocate(_: Evaluator, op: Op, *sizes: Interval) -> View:
    type: Any = op.result.type
    return _holding(Interval.anything(type, shape_with(type.shape, sizes)))


@meaning("amdgpu.fat_raw_buffer_cast", "memref.assume_alignment", "memref.cast", "memref.dealloc")
def _same_view(_: Evaluator, op: Op, view: View, *rest: Interval) -> list[View]:
    return [view] * len(op.results)


@meaning("memref.expand_shape")
def _expand(evaluator: Evaluator, op: Op, view: View, *_: Interval) -> View:
    return View(view.cell, tuple(evaluator.mixed(op, "static_output_shape", op.operands[1:])))


@meaning("memref.collapse_shape")
def _collapse(_: Evaluator, op: Op, view: View) -> View:
    return View(view.cell, tuple(prod(view.shape[axis] for axis in group) for group in op.attributes["reassociation"]))


@meaning("flow.dispatch", "flow.dispatch.workgroups")
def _dispatch(evaluator: Evaluator, op: Op, *_: Interval) -> list[Interval]:
    """Its body takes a binding for each tensor, then one for each result that is not written over an argument."""
    _workload, arguments, _sizes, result_sizes = op.segments()
    given = [evaluator.values[value] for value in arguments]
    given = [_holding(each) if isinstance(value.type, TensorType) else each for each, value in zip(given, arguments)]
    sizes, results = [evaluator.values[value] for value in result_sizes], []
    for result, tied in zip(op.results, op.attributes.get("tied_operands") or [-1] * len(op.results)):
        type: Any = result.type
        shape, sizes = shape_with(type.shape, sizes), sizes[type.shape.count(None) :]
        given += [_holding(Interval.anything(type, shape))] * (tied < 0)
        results.append(given[tied])
    if op.regions:
        evaluator.call(op.body, given)
    else:
        evaluator.call_function(op.attributes["entry_points"][0].name, given)
    return [view.read() for view in results]
