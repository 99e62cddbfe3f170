"""Arguments that share memory, though the kernel promises that they do not."""

import numpy as np
import pytest

import simgpu

LOAD = "%x = load i32, ptr addrspace(1) %from"
STORE = "store i32 %y, ptr addrspace(1) %to"
IN_PLACE = f"{LOAD}\n%y = mul i32 %x, 3\n{STORE}"
READ_BACK = f"%y = add i32 %id, 1\n{STORE}\n{LOAD}\nstore i32 %x, ptr addrspace(1) %aside"
SWAP = f"{LOAD}\n%y = add i32 %id, 1\n{STORE}\nstore i32 %x, ptr addrspace(1) %aside"


def notes(body, first, second, promises=("noalias", "noalias")):
    text = f"""define amdgpu_kernel void @k(ptr addrspace(1) {promises[0]} %a, ptr addrspace(1) {promises[1]} %b,
        ptr addrspace(1) %c) {{
      %id = call i32 @llvm.amdgcn.workitem.id.x()
      %from = getelementptr i32, ptr addrspace(1) %a, i32 %id
      %to = getelementptr i32, ptr addrspace(1) %b, i32 %id
      %aside = getelementptr i32, ptr addrspace(1) %c, i32 %id
      {body}
      ret void
    }}"""
    run = simgpu.parse(text, target="gfx942").launch(first, second, np.zeros(32, np.int32), block=32)
    return [(note.line, note.message) for note in run.notes if note.kind == "aliasing"]


@pytest.mark.parametrize("promises", [("noalias", "noalias"), ("noalias", ""), ("", "noalias"), ("", "")])
def test_a_load_that_may_pass_a_store_is_noted(promises):
    data, culprit = np.arange(32, dtype=np.int32), "arg0" if promises[0] else "arg1"
    message = f"it reads arg0[0], which line 8 writes through arg1, though {culprit} is `noalias`"
    assert notes(READ_BACK, data, data, promises) == [(9, message)] * any(promises)


def test_a_store_that_does_not_wait_for_the_load_is_noted():
    data = np.arange(32, dtype=np.int32)
    assert [line for line, _ in notes(SWAP, data, data)] == [9]


@pytest.mark.parametrize(("shift", "lines"), [(0, []), (1, [9]), (31, [9]), (32, [])])
def test_a_lane_may_update_its_own_element_in_place(shift, lines):
    data = np.arange(64, dtype=np.int32)
    assert [line for line, _ in notes(IN_PLACE, data[shift:], data)] == lines


def test_memory_that_is_only_read_may_be_shared():
    data = np.arange(32, dtype=np.int32)
    body = f"{LOAD}\n%y = load i32, ptr addrspace(1) %to\n%z = add i32 %x, %y\nstore i32 %z, ptr addrspace(1) %aside"
    assert notes(body, data, data) == []
