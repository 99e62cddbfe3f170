"""The wait model goes by what the front end states of each access."""

import pytest

from simgpu.frontends.mlir import entry
from simgpu.hardware.counters import count_as_compiled, counting
from simgpu.program.steps import Load
from tests.checks.kernels import outcome, verdict

BODY = """memref.store %v, %lds[%tid] : L; %z = memref.load %lds[%tid] : L
    amdgpu.memory_counter_wait ds(2); rocdl.s.barrier; %x = memref.load %lds[%far] : L"""


@pytest.mark.parametrize(
    ("instructions", "is_exact", "expected"), [(1, False, "note"), (1, True, "race"), (2, True, "clean")]
)
def test_a_wait_counts_the_instructions_that_are_stated(monkeypatch, instructions, is_exact, expected):
    def state(program):
        for step in program.steps:
            if isinstance(step, Load):
                step.counting = counting(program.target, instructions, writes=False, is_exact=is_exact)
        count_as_compiled(program)

    monkeypatch.setattr(entry, "count_as_compiled", state)
    assert verdict(outcome(BODY)) == expected
