"""A trace as its page takes it. Origins and edges are worked out here, so that the script holds no rule about them."""

from dataclasses import replace
from typing import Any

import numpy as np

from simgpu.numerics.dtypes import Array
from simgpu.numerics.formats import FORMATS
from simgpu.trace.edges import edges_of
from simgpu.trace.listing import steps_by_operation, traffic
from simgpu.trace.origins import Origins
from simgpu.trace.records import Recording, Step, Value
from simgpu.trace.trace import Opened


def contents_of(opened: Opened) -> dict[str, Any]:
    recording = opened.recording
    return vars(recording) | {
        "workgroups": [_workgroup(recording, origins) for origins in opened.workgroups],
        "diagnoses": opened.diagnoses,
        "formats": {
            each.name: [each.exponent_bits, each.fraction_bits, each.bias, each.specials.name]
            for each in FORMATS.by_name.values()
        },
    }


def _workgroup(recording: Recording, origins: Origins) -> dict[str, Any]:
    steps = steps_by_operation(origins)
    operations = [
        vars(operation) | {"values": _values(origins, operation.values), "traffic": traffic(recording, steps[position])}
        for position, operation in enumerate(origins.workgroup.operations)
    ]
    return vars(origins.workgroup) | {"operations": operations, "steps": [_step(origins, s) for s in origins.steps]}


def _step(origins: Origins, step: Step) -> dict[str, Any]:
    inputs = origins.inputs_read(step)
    return vars(replace(step, parents=[])) | {
        "values": _values(origins, step.values),
        "lanes": step.parents[0].shape[1],
        "count": origins.count(step),
        "edges": [edge._asdict() for edge in edges_of(step)],
        "is_input": None if inputs is None else inputs >= 0,
    }


def _values(origins: Origins, values: list[Value]) -> list[dict[str, Any]]:
    return [
        vars(replace(value, tags=None)) | {"origins": None if value.tags is None else _named(origins, value.tags)}
        for value in values
    ]


def _named(origins: Origins, tags: Array) -> Array:
    """0 for no origin, `line + 1` for a computed value, and `~(element * buffers + buffer)` for an input."""
    found = origins[tags]
    buffers, elements = origins.elements_of(found)
    names = np.where(
        found < 0, ~(elements * len(origins.buffers) + buffers), (origins.lines_of(found) + 1) * (found > 0)
    )
    return names.astype(np.int32) if names.min(initial=0) > -(2**30) else names
