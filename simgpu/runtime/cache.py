"""The programs that one kernel has been translated into."""

from collections import deque
from typing import Any, NamedTuple

from simgpu.frontends.protocol import Frontend
from simgpu.program.inputs import Inputs
from simgpu.program.program import Program

MAX_PROGRAMS = 16  # for each kernel; the oldest goes first


class _Key(NamedTuple):
    """What every program is built for. What else one assumes, it checks itself."""

    block: tuple[int, int, int]
    wave: int
    observed: bool
    traced: bool


class ProgramCache:
    def __init__(self, frontend: Frontend) -> None:
        self._frontend = frontend
        self._programs: deque[tuple[_Key, Program]] = deque(maxlen=MAX_PROGRAMS)

    def bind(self, inputs: Inputs, *, observed: bool, traced: bool = False) -> tuple[Program, list[Any]]:
        """A program that serves the launch, and the values that it starts with."""
        key = _Key(inputs.geometry.block, inputs.geometry.wave, observed, traced)
        for own, program in self._programs.copy():  # another thread may be launching too
            if own == key and (values := program.bind(inputs)) is not None:
                return program, values
        program = self._frontend.build(inputs, observed=observed, traced=traced)
        self._programs.appendleft((key, program))
        values = program.bind(inputs)
        assert values is not None, "a program serves the launch that it was built for"
        return program, values
