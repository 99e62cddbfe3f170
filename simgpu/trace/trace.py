"""A trace, opened."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from simgpu.errors import InputError
from simgpu.numerics.dtypes import Array
from simgpu.trace import archive
from simgpu.trace.diagnosis import Diagnosis, diagnose
from simgpu.trace.origins import Origins
from simgpu.trace.records import Recording
from simgpu.trace.values import numbers
from simgpu.trace.why import explain


@dataclass(frozen=True)
class Sample:
    """A value, one time that it was computed."""

    line: int
    workgroup: int
    trips: tuple[int, ...]  # of the loops around it, outermost first
    mask: Array  # [wave, lane]
    numbers: Array  # [wave, lane, element]
    origins: list[list[list[str]]]  # likewise: `arg0[3, 17]`, `line 12` if computed there, or `-`


class Trace:
    """Made by `simgpu.read_trace`."""

    def __init__(self, opened: "Opened") -> None:
        self._opened = opened

    def values(self, name: str) -> list[Sample]:
        """Every time that the value of that name, such as `%acc`, was computed."""
        with self._opened.intact():
            return [
                Sample(
                    operation.line,
                    origins.workgroup.id,
                    tuple(trip for _, trip in operation.trips),
                    operation.mask,
                    numbers(value.bits, value.element),
                    origin_names(origins, value.tags, value.bits.shape).tolist(),
                )
                for origins in self._opened.workgroups
                for operation in origins.workgroup.operations
                for value in operation.values
                if value.name.lstrip("%") == name.lstrip("%")
            ]

    def why(self, element: str) -> str:
        """The chain from an element such as `arg2[17,3]` back to the input elements that went into it."""
        with self._opened.intact():
            return str(explain(self._opened.recording, self._opened.workgroups, element))

    def diagnoses(self) -> list[tuple[int, str]]:
        """A line and a message for each thing that is off in the layouts of the matrix operations."""
        with self._opened.intact():
            return list(self._opened.diagnoses)


def read_trace(path: str | os.PathLike[str]) -> Trace:
    """Opens what `launch(trace=path)` or `simgpu run --trace` recorded."""
    return Trace(Opened.at(path))


class Opened:
    """A recording, with what is worked out from it."""

    def __init__(self, recording: Recording, path: str) -> None:
        self.recording = recording
        self.path = path
        with self.intact():
            self.workgroups = [Origins(recording.buffers, workgroup) for workgroup in recording.workgroups]
            for origins in self.workgroups:
                if origins.total > 1 + sum(step.parents[0].size for step in origins.steps) * _MOST_IDS_PER_PARENT:
                    raise ValueError("its steps do not add up")

    @classmethod
    def at(cls, path: str | os.PathLike[str]) -> "Opened":
        return cls(archive.read(path), os.fspath(path))

    @cached_property
    def diagnoses(self) -> list[Diagnosis]:
        return list(dict.fromkeys(each for origins in self.workgroups for each in diagnose(self.recording, origins)))

    @contextmanager
    def intact(self) -> Iterator[None]:
        """Records that are well formed one by one may still contradict each other."""
        try:
            yield
        except InputError as error:
            error.file = error.file or self.path
            raise
        except (ArithmeticError, AssertionError, LookupError, MemoryError, TypeError, ValueError) as error:
            raise InputError(f"the trace is damaged ({error!s:.100})", file=self.path) from error


_MOST_IDS_PER_PARENT = 32  # a matrix instruction's results for each element of A


def origin_names(origins: Origins, tags: Array | None, shape: tuple[int, ...]) -> Array:
    distinct, which = np.unique(np.zeros(shape, int) if tags is None else origins[tags], return_inverse=True)
    return np.array([origins.name(origin) for origin in distinct.tolist()], object)[which].reshape(shape)
