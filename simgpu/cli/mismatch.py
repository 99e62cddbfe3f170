"""What `simgpu run --expect` adds to a comparison: the pattern of the differences, and where they can come from."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from simgpu.cli.outputs import Expectation
from simgpu.numerics.dtypes import Array
from simgpu.runtime.executable import Executable, Outcome, Settings
from simgpu.verify.backend import Judgement, judge_origin
from simgpu.verify.explain import explain
from simgpu.verify.perturbation import Reach


class Diagnosis(NamedTuple):
    patterns: dict[str, list[str]]  # by output
    judgement: Judgement | None


class Diagnoser:
    """Made before the launch, to keep what the buffers held."""

    def __init__(self, executable: Executable, arguments: Sequence[Any], settings: Settings) -> None:
        self.executable, self.settings = executable, settings
        self.before = self._copies(arguments)

    def _copies(self, arguments: Sequence[Any]) -> list[Any]:
        return [
            value.copy() if isinstance(value, np.ndarray) and not parameter.read_only else value
            for parameter, value in zip(self.executable.parameters, arguments)
        ]

    def diagnose(self, outcome: Outcome, expectations: list[Expectation], tolerant: bool) -> Diagnosis:
        def read(arguments: Sequence[Any], results: list[Array]) -> list[Array]:
            named = {parameter.name: value for parameter, value in zip(self.executable.parameters, arguments)}
            named |= {f"result{position}": values for position, values in enumerate(results)}
            return [named[each.name].reshape(-1).view(each.got.dtype).reshape(each.got.shape) for each in expectations]

        patterns = {
            name: explain(got, expected, comparison.wrong, before if name.startswith("arg") else None)
            for (name, _, got, expected, comparison), before in zip(expectations, read(self.before, outcome.results))
            if comparison.count
        }
        got, expected = [each.got for each in expectations], [each.expected for each in expectations]
        could_be_a_gpus = not tolerant and all(a.dtype == b.dtype for a, b in zip(got, expected))
        if outcome.findings or not (patterns or could_be_a_gpus):
            return Diagnosis(patterns, None)
        reach = Reach(self.executable, self.settings, lambda: self._copies(self.before), read, got)
        return Diagnosis(patterns, judge_origin(got, expected, outcome.fidelity, reach, could_be_a_gpus))
