"""The clocks count operations."""

import numpy as np
import pytest

import simgpu
from simgpu.runtime.executable import Settings
from tests.llvm.support import evaluate, kernel_text, machine_code, needs_llc

CLOCKS = {
    "gfx942": ["llvm.amdgcn.s.memtime()", "llvm.amdgcn.s.memrealtime()", "llvm.readcyclecounter()"],
    "gfx1100": ["llvm.readcyclecounter()", "llvm.readsteadycounter()"],
    "gfx1201": ["llvm.readcyclecounter()", "llvm.amdgcn.s.sendmsg.rtn.i64(i32 131)"],
}
# Waits until the flag is set, or until so many ticks have passed, and stores how many did.
WAIT = """%group = call i32 @llvm.amdgcn.workgroup.id.x()
%sets = icmp eq i32 %group, %setter
br i1 %sets, label %set, label %begin
set:
store atomic i32 1, ptr addrspace(1) %flag monotonic, align 4
ret void
begin:
%start = call i64 @CLOCK
br label %loop
loop:
%seen = POLL
%now = call i64 @CLOCK
%passed = sub i64 %now, %start
%early = icmp ult i64 %passed, %ticks
%unset = icmp eq i32 %seen, 0
%again = and i1 %early, %unset
br i1 %again, label %loop, label %done
done:
%at = getelementptr i64, ptr addrspace(1) %out, i32 %group
store i64 %passed, ptr addrspace(1) %at"""


def waiting(clock, *, polls=False):
    poll = "load atomic i32, ptr addrspace(1) %flag monotonic, align 4" if polls else "add i32 0, 0"
    body = WAIT.replace("CLOCK", clock).replace("POLL", poll)
    return kernel_text("ptr addrspace(1) %out, ptr addrspace(1) %flag, i64 %ticks, i32 %setter", body)


def waited(kernel, ticks, setter=-1, grid=1):
    out = np.zeros(grid, np.uint64)
    run = kernel.launch(out, np.zeros(1, np.int32), ticks, setter, grid=grid, block=1)
    assert "assumed" in {each.level for each in run.fidelity}
    return out.tolist()


@needs_llc
@pytest.mark.parametrize(("target", "clock"), [(target, each) for target in CLOCKS for each in CLOCKS[target]])
def test_every_clock_advances_in_ir_and_in_machine_code(target, clock):
    for text in (waiting(clock), machine_code(waiting(clock), target)):
        assert 200 <= waited(simgpu.parse(text, target=target), 200)[0] < 240


@pytest.mark.parametrize("polls", [False, True])
def test_a_long_wait_ends_soon(polls):
    kernel = simgpu.parse(waiting("llvm.readsteadycounter()", polls=polls), target="gfx942")
    assert 10**8 <= waited(kernel, 10**8)[0] < 1.02 * 10**8


def test_a_wait_does_not_time_out_before_a_later_workgroup_has_run():
    kernel = simgpu.parse(waiting("llvm.readsteadycounter()", polls=True), target="gfx942")
    assert max(waited(kernel, 10**5, setter=599, grid=600)) < 1000


def test_the_clock_does_not_depend_on_how_the_launch_is_run():
    body = """%group = call i32 @llvm.amdgcn.workgroup.id.x()
        br label %loop
        loop:
        %i = phi i32 [0, %0], [%next, %loop]
        %next = add nsw i32 %i, 1
        %more = icmp ult i32 %i, %group
        br i1 %more, label %loop, label %done
        done:
        %now = call i64 asm sideeffect "s_nop 0\\0As_memtime $0\\0As_waitcnt lgkmcnt(0)", "=s"()
        %at = getelementptr i64, ptr addrspace(1) %out, i32 %group
        store i64 %now, ptr addrspace(1) %at"""
    executable, seen = simgpu.parse(kernel_text("ptr addrspace(1) %out", body), target="gfx942")._executable, set()
    for options in ({}, {"check": False}, {"batch_size": 1, "threads": 2}, {"batch_size": 3}):
        executable.execute([out := np.zeros(5, np.int64)], Settings(grid=5, block=1, **options))
        seen.add(tuple(out))
    ((first, second, *rest),) = seen
    assert first < second and np.diff([second, *rest]).tolist() == [second - first] * 3


@pytest.mark.parametrize(("target", "field"), [("gfx942", "4, 8, 8"), ("gfx1201", "23, 10, 4")])
def test_the_compute_unit_follows_from_the_workgroup(target, field):
    body = f'%r = call i32 asm "s_getreg_b32 $0, hwreg({field})", "=r"()'
    assert evaluate("", body, "i32", target=target, grid=40, block=1).tolist() == [n // 8 % 4 for n in range(40)]
    with pytest.raises(simgpu.InputError, match=r"those bits of HW_REG_\w*HW_ID1? are not modelled"):
        evaluate("", body.replace(field, field.partition(",")[0]), "i32", target=target, block=1)
