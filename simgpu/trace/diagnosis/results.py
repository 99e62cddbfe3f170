"""Compares where each result of a matrix step is stored with the row and column that it was computed from."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from simgpu.numerics.dtypes import Array
from simgpu.trace.diagnosis.factors import Diagnosis, Factor
from simgpu.trace.origins import Origins, offsets_of
from simgpu.trace.ranges import describe, element_name, elements_at, index_of, listed
from simgpu.trace.records import COPIES, Mismatch, Named, Recording, Step
from simgpu.trace.values import numbers


class Stored(NamedTuple):
    """An output element, and the matrix result that it holds."""

    element: int
    store: Step
    matrix: int  # a position among the steps
    wave: int
    block: int
    row: int
    column: int


def result_faults(recording: Recording, origins: Origins, factors: dict[int, list[Factor]]) -> Iterator[Diagnosis]:
    for position, stored in _stored_results(origins, factors).items():
        output, wrong = recording.buffers[position], [each for each in recording.mismatches if each.buffer == position]
        fault = _repeated_tile(origins, factors, output, stored) or _misplaced(origins, factors, output, stored)
        if fault is None and wrong and _mostly_unlike(wrong[0], stored):
            fault = _perhaps_transposed(origins, factors, stored[0])
        if fault:
            yield fault


def _mostly_unlike(mismatch: Mismatch, stored: list[Stored]) -> bool:
    """Far past what rounding could do."""
    got = numbers(mismatch.got, mismatch.got_type).astype(np.float64)
    expected = numbers(mismatch.expected, mismatch.expected_type).astype(np.float64)
    unlike = np.abs(got - expected) > np.maximum(np.abs(got), np.abs(expected)) / 10
    return bool(np.isin([each.element for each in stored], mismatch.elements[unlike]).mean() > 0.5)


def _stored_results(origins: Origins, factors: dict[int, list[Factor]]) -> dict[int, list[Stored]]:
    """Follows matrix results forwards through epilogues, as long as they do not meet each other."""
    results = np.zeros(origins.total, np.int64)  # -1 where several have met
    stored: dict[int, dict[int, Stored]] = defaultdict(dict)
    for step in origins.steps:
        count = origins.count(step)
        own = np.arange(step.first, step.first + count)
        if step.kind in (*COPIES, "compute", "product"):
            parents = np.hstack([results[each.reshape(count, -1)] for each in step.parents])
            own = parents.max(axis=1)
            own[((parents != own[:, None]) & (parents != 0)).any(axis=1) | (parents < 0).any(axis=1)] = -1
        elif step.kind != "matrix":
            own[:] = -1
        results[step.first : step.first + count] = own
        if step.kind == "store" and step.memory and (output := origins.buffers[step.memory.buffer]).space == "global":
            bits = offsets_of(step.memory) * 8
            starts = np.flatnonzero((bits >= 0) & (bits % output.element_bits == 0) & (own > 0))
            for bit, id, position in zip(bits[starts].tolist(), own[starts], origins.steps_of(own[starts]).tolist()):
                if position in factors and (matrix := (source := origins.steps[position]).matrix):
                    wave, at = divmod(int(id) - source.first, matrix.layouts[2][..., 0].size)
                    coords, element = matrix.layouts[2].reshape(-1, 3)[at].tolist(), bit // output.element_bits
                    stored[step.memory.buffer][element] = Stored(element, step, position, wave, *coords)
    return {position: list(elements.values()) for position, elements in stored.items()}


def _rows(factors: dict[int, list[Factor]], result: Stored) -> tuple[Array, Array]:
    a, b = factors[result.matrix]
    return a.elements[result.wave, result.block, result.row], b.elements[result.wave, result.block, result.column]


def _repeated_tile(
    origins: Origins, factors: dict[int, list[Factor]], output: Named, stored: list[Stored]
) -> Diagnosis | None:
    """Two waves compute the same products, and store them in different places."""
    seen: dict[tuple[int, bytes, bytes], Stored] = {}
    for result in sorted(stored, key=lambda result: result.wave):
        row, column = _rows(factors, result)
        first = seen.setdefault((result.matrix, row.tobytes(), column.tobytes()), result)
        if first.wave != result.wave and ((row >= 0) & (column >= 0)).any():
            names = [element_name(output, each.element) for each in (result, first)]
            same_row = len({each.element // max([*output.shape[-1:], 1]) for each in (result, first)}) == 1
            a, b = factors[result.matrix]
            factor, other, noun = (b, a, "column") if same_row else (a, b, "row")
            tile = factor.elements[result.wave]
            bytes_held = tile[tile >= 0] * factor.buffer.element_bits // 8
            held = describe(factor.buffer, elements_at(factor.buffer, bytes_held))
            message = (
                f"wave {result.wave} holds {listed(noun, _row_numbers(factor, tile))} of {factor.name} ({held}),"
                f" as wave {first.wave} does, and the same {other.name}: so {names[0]} repeats {names[1]}"
            )
            return Diagnosis(origins.line_of(origins.steps[result.matrix]), message)
    return None


def _row_numbers(factor: Factor, tile: Array) -> Array:
    """Counted in the buffer, along the last axis that changes from row to row."""
    starts = tile.max(axis=-1)
    indices = index_of(factor.buffer, starts[starts >= 0])
    return next((index for index in reversed(indices) if (index != index[0]).any()), indices[0])


def _misplaced(
    origins: Origins, factors: dict[int, list[Factor]], output: Named, stored: list[Stored]
) -> Diagnosis | None:
    """Between plain matrices, results go where their row and column say, perhaps transposed or shifted as a whole."""
    axes = {
        position: [factor.k_axis(factor.elements >= 0) for factor in factors[position]]
        for position in {result.matrix for result in stored}
    }
    results = [
        result
        for result in stored
        if set(axes[result.matrix]) <= {0, 1} and all(row.max() >= 0 for row in _rows(factors, result))
    ]
    if len(output.shape) != 2 or not results:
        return None

    def coordinates(result: Stored) -> list[tuple[int, int]]:
        sides = zip(factors[result.matrix], axes[result.matrix], _rows(factors, result))
        return [
            (divmod(int(row.max()), factor.buffer.shape[1])[axis == 0], factor.buffer.shape[axis == 0])
            for factor, axis, row in sides
        ]

    computed, sizes = np.array([coordinates(result) for result in results]).transpose(2, 0, 1)
    places = np.stack(index_of(output, np.array([result.element for result in results])), axis=-1)
    shifts = [places - computed, places - computed[:, ::-1]]
    if sorted(sizes[0]) != sorted(output.shape) or any((shift == shift[0]).all() for shift in shifts):
        return None
    flipped = int(shifts[1].any(axis=1).sum() < shifts[0].any(axis=1).sum())
    wrong = np.flatnonzero(shifts[flipped].any(axis=1))
    first = min(wrong, key=lambda at: results[at].element)
    row, column = computed[first][:: -1 if flipped else 1]
    message = (
        f"results are stored by the wrong layout: row {row}, column {column} of the product goes to"
        f" {element_name(output, results[first].element)}; {len(wrong)} of the {len(results)} stored are misplaced"
    )
    return Diagnosis(origins.line_of(results[first].store), message)


def _perhaps_transposed(origins: Origins, factors: dict[int, list[Factor]], result: Stored) -> Diagnosis | None:
    """A square matrix read across looks like one stored transposed, so this is said only once results are wrong."""
    pair = sorted(factors[result.matrix], key=lambda factor: factor.buffer.name)
    for factor, name, usual in zip(pair, "AB", (1, 0)):
        if factor.k_axis(factor.elements >= 0) == 1 - usual and len(set(factor.buffer.shape)) == 1:
            axis, layout = ("first", "K x M") if usual else ("last", "N x K")
            message = f"{name} is transposed: k runs along the {axis} axis of {factor.buffer.name}"
            line = origins.line_of(origins.steps[result.matrix])
            return Diagnosis(line, f"{message}, which is right only if it is stored as {layout}")
    return None
