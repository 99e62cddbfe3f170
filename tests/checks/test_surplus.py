"""Every wave loads the tile, and only the first stores it back, as in Triton's in-place kernels."""

from contextlib import nullcontext

import numpy as np
import pytest

import simgpu
from tests.llvm.support import launch

BODY = """%lane = and i32 %tid, 63
    %p = getelementptr i32, ptr addrspace(1) %tile, i32 %lane
    %x = load i32, ptr addrspace(1) %p
    %y = add i32 %x, 1
    %first = icmp ult i32 %tid, 64
    br i1 %first, label %owner, label %surplus
    owner:
    store i32 %y, ptr addrspace(1) %p
    br label %done
    surplus:
    %q = getelementptr i32, ptr addrspace(1) %out, i32 %lane
    {}
    done:"""


def run(surplus):
    parameters = "ptr addrspace(1) %tile, ptr addrspace(1) %out"
    return launch(parameters, BODY.format(surplus), *np.zeros((2, 64), np.int32), block=128)


def test_a_read_that_goes_nowhere_is_only_a_note():
    (note,) = run("br label %done").notes
    assert note.kind == "race" and "cannot matter" in note.advice


@pytest.mark.parametrize(
    "surplus",
    [
        "store i32 %y, ptr addrspace(1) %q\nbr label %done",
        "%set = trunc i32 %x to i1\nbr i1 %set, label %seen, label %done\n"
        "seen:\nstore i32 1, ptr addrspace(1) %q\nbr label %done",
    ],
    ids=["stored", "decides a store"],
)
def test_one_that_may_have_an_effect_is_a_fault(surplus):
    with pytest.raises(simgpu.KernelFault, match="line 10: race"):
        run(surplus)


def test_a_store_of_something_else_does_not_make_it_a_fault():
    assert run("store i32 %tid, ptr addrspace(1) %q\nbr label %done").notes


@pytest.mark.parametrize(("second", "harmless"), [(0, True), (1, False)])
def test_a_load_that_drops_what_another_workgroup_writes_is_a_note(second, harmless):
    body = f"""%wg = call i32 @llvm.amdgcn.workgroup.id.x()
        %all = call ptr addrspace(7) @llvm.amdgcn.make.buffer.rsrc.p7.p1(ptr addrspace(1) %a, i16 0, i32 12, i32 0)
        %p = getelementptr i32, ptr addrspace(7) %all, i32 %wg
        %pair = load <2 x i32>, ptr addrspace(7) %p, align 4
        %x = extractelement <2 x i32> %pair, i32 0
        %y = extractelement <2 x i32> %pair, i32 {second}
        %sum = add i32 %x, %y
        store i32 %sum, ptr addrspace(7) %p"""
    with nullcontext() if harmless else pytest.raises(simgpu.KernelFault, match="race"):
        (note,) = launch("ptr addrspace(1) %a", body, np.int32([3, 4, 5]), grid=2).notes
        assert "cannot matter" in note.advice
