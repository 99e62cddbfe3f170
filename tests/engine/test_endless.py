import numpy as np
import pytest

import simgpu
from tests.kernels import launch

PARAMETERS = "%m: memref<4xindex>, %out: memref<4xindex>"


def loop(condition, body="", step="%c1"):
    """On line 2. It counts %i up from zero while `condition` makes %go true, and stores where it got to."""
    return (
        f"%end = scf.while (%i = %c0) : (index) -> index {{ {condition}  scf.condition(%go) %i : index }} do {{"
        f" ^body(%j: index): {body}  %next = arith.addi %j, {step} : index  scf.yield %next : index }}"
        "  memref.store %end, %out[%c0] : memref<4xindex>"
    )


def run(body, *first, **options):
    memory, out = np.array([*first, 0, 0, 0, 0][:4], np.int64), np.zeros(4, np.int64)
    launch(PARAMETERS, body, memory, out, check=False, **options)
    return out


LOAD = "%x = memref.load %m[%c0] : memref<4xindex>  "
BELOW_LOADED = LOAD + "%go = arith.cmpi ult, %i, %x : index"
LOADED_IS_ZERO = LOAD + "%go = arith.cmpi eq, %x, %c0 : index"
BELOW = "%go = arith.cmpi ult, %i, %x : index"


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("cf.br ^a(%c0 : index) ^a(%i: index): %j = arith.addi %i, %c1 : index cf.br ^a(%j : index) ^b:", "no way out"),
        ("%same = arith.addi %c0, %c0 : index  scf.for %i = %c0 to %c1 step %same { }", "step is 0"),
        (loop("%go = arith.cmpi ne, %i, %c7 : index", step="%c2"), "still runs after 10,000,000 steps"),
        ("%n = arith.constant 1000000000000 : index  scf.for %i = %c0 to %n step %c1 { }", "still runs"),
        (
            "cf.br ^a(%c1 : index) ^a(%i: index): %j = arith.xori %i, %c2 : index"
            "  %z = arith.cmpi eq, %j, %c0 : index  cf.cond_br %z, ^b, ^a(%j : index) ^b:",
            "is endless",
        ),
    ],
)
def test_endless_loops_are_refused_long_before_the_limit(body, cause):
    with pytest.raises(simgpu.InputError, match=f"line 2: .*{cause}"):
        run(body)


@pytest.mark.parametrize("body", ["", "memref.store %j, %out[%c1] : memref<4xindex>"])
def test_a_loop_that_waits_on_memory_which_nothing_writes_is_a_deadlock(body):
    with pytest.raises(simgpu.KernelFault, match=r"line 2: deadlock: .* wave 0 keeps waiting on arg0\[0\]"):
        run(loop(LOADED_IS_ZERO, body))


def test_a_loop_with_no_end_in_sight_may_take_the_whole_limit_however_wide_the_batch(monkeypatch):
    monkeypatch.setenv("SIMGPU_MAX_STEPS", "50000")
    assert run(loop(BELOW_LOADED), 2500, grid=4, block=256)[0] == 2500
    with pytest.raises(simgpu.InputError, match="line 2: this loop still runs after 50,000 steps"):
        run(loop(BELOW_LOADED), 5000)


def test_a_loop_whose_end_is_foreseen_may_pass_the_limit(monkeypatch):
    monkeypatch.setenv("SIMGPU_MAX_STEPS", "3000")
    assert run(LOAD + loop(BELOW), 3000)[0] == 3000
    with pytest.raises(simgpu.InputError, match="still runs"):
        run(LOAD + loop(BELOW), 3001)


def test_a_nest_of_loops_is_judged_by_its_whole_length(monkeypatch):
    monkeypatch.setenv("SIMGPU_MAX_STEPS", "1000")
    nest = LOAD + loop(BELOW, "scf.for %k = %c0 to %x step %c1 { }")
    assert run(nest, 30)[0] == 30
    with pytest.raises(simgpu.InputError, match="still runs"):
        run(nest, 500)


def test_a_loop_may_count_in_memory_under_another_name():
    count = "%n = memref.load %out[%c1] : memref<4xindex>  %more = arith.addi %n, %c1 : index"
    count += "  memref.store %more, %out[%c1] : memref<4xindex>"
    condition = LOAD + "%n = memref.load %m[%c1] : memref<4xindex>  %go = arith.cmpi ult, %n, %x : index"
    memory = np.int64([1100, 0, 0, 0])
    launch(PARAMETERS, loop(condition, count), memory, memory, check=False)
    assert memory[1] == 1100


def test_an_atomic_that_has_changed_nothing_may_yet_end_a_loop():
    late = "%k = arith.constant 1100 : index  %v = arith.divui %j, %k : index"
    late += "  %old = memref.atomic_rmw maxu %v, %m[%c0] : (index, memref<4xindex>) -> index"
    assert run(loop(LOADED_IS_ZERO, late))[0] == 1101


def test_a_short_loop_that_is_entered_again_and_again_is_not_taken_for_one_that_repeats():
    inner = "scf.for %k = %c0 to %c2 step %c1 { }"
    assert run(loop(BELOW_LOADED, inner), 600)[0] == 600
