"""Tries one workgroup in the interpreter, whose watchdog sees that a loop is endless long before the limit on steps."""

from collections import Counter

from simgpu.engine import costs, dispatch
from simgpu.engine.launch import Launch
from simgpu.engine.observer import Interruption
from simgpu.engine.spins import spin_loops
from simgpu.engine.undo import Rollback
from simgpu.engine.watchdog import PROOF_TRIPS
from simgpu.errors import InputError
from simgpu.numerics.dtypes import Array
from simgpu.program.ssa import BasicBlock


class _Enough(Interruption):
    pass


def seems_endless(launch: Launch, workgroup: int, seconds: float) -> bool:
    """The seconds are reckoned by `costs`. It uses the launch up, and leaves memory ready for another to start.

    A GPU may run any workgroup first. So a refusal of this one is raised, unless others could have ended its loop.
    """
    lanes, runs, rollback = launch.geometry.waves * launch.geometry.wave, Counter[BasicBlock](), Rollback(launch)

    def meter(block: BasicBlock, _: Array) -> None:
        nonlocal seconds
        cost = launch.program.analysis(costs.block_costs)[block]
        seconds -= cost.by_batch + (cost.by_lane + cost.alike_by_lane) * lanes
        runs[block] += len(block.loops) == 1
        if seconds < 0 or runs[block] > PROOF_TRIPS:
            raise _Enough

    launch.workgroups, launch.meter = [workgroup], meter
    try:
        return not dispatch.run(launch, [rollback])
    except InputError:
        if not any(loop.may_change for loop in spin_loops(launch).values()):
            raise
        return True
    except _Enough:
        return False
    finally:
        rollback.undo()
