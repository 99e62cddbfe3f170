"""Device memory that lasts across launches, as the drivers use it."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simgpu.errors import InputError
from simgpu.program.heap import Allocation, Heap
from simgpu.runtime.executable import Settings
from tests.amdgcn.binaries import compiled
from tests.amdgcn.kernels import loaded

P = "ptr addrspace(1)"
AT = f"""%id = call i32 @llvm.amdgcn.workitem.id.x()
  %from = getelementptr i32, {P} %a, i32 %id
  %to = getelementptr i32, {P} %b, i32 %id"""
MODULE = f"""declare i32 @llvm.amdgcn.workitem.id.x()
define amdgpu_kernel void @copy({P} %a, {P} %b) {{
  {AT}
  %x = load i32, {P} %from
  store i32 %x, {P} %to
  ret void
}}
define amdgpu_kernel void @triple({P} %a, {P} %b) {{
  {AT}
  %x = load i32, {P} %from
  %y = mul i32 %x, 333
  store i32 %y, {P} %to
  ret void
}}
@staged = addrspace(3) global <2 x i32> poison
define amdgpu_kernel void @stage({P} %out, i32 %which) {{
  %at = getelementptr i32, ptr addrspace(3) @staged, i32 %which
  store i32 1, ptr addrspace(3) %at
  %pair = load <2 x i32>, ptr addrspace(3) @staged
  store <2 x i32> %pair, {P} %out
  ret void
}}
define amdgpu_kernel void @stage_and_add({P} %out, i32 %which) {{
  %at = getelementptr i32, ptr addrspace(3) @staged, i32 %which
  store i32 1, ptr addrspace(3) %at
  %pair = load <2 x i32>, ptr addrspace(3) @staged
  %sums = add <2 x i32> %pair, <i32 3, i32 3>
  store <2 x i32> %sums, {P} %out
  ret void
}}
define amdgpu_kernel void @count({P} %a) {{
  %old = atomicrmw add {P} %a, i32 1 monotonic
  ret void
}}
define amdgpu_kernel void @follow(i64 %bits, i64 %key, {P} %out) {{
  %plain = xor i64 %bits, %key
  %table = inttoptr i64 %plain to {P}
  %row = load {P}, {P} %table
  %x = load i32, {P} %row
  store i32 %x, {P} %out
  ret void
}}
"""


@cache
def kernel(level, name):
    code = MODULE.encode() if level == "ir" else compiled("gfx942", program=MODULE)
    return loaded(code, target="gfx942", entry=name)._executable


class Device:
    def __init__(self, level):
        self.level, self.heap, self.address = level, Heap(), 1 << 45

    def allocate(self, name, contents=None):
        self.address += 1 << 20
        octets = np.zeros(16, np.uint8) if contents is None else contents.view(np.uint8)
        allocation = self.heap.add(Allocation(name, self.address, octets))
        if contents is None:
            allocation.forget()
        return allocation

    def launch(self, name, *arguments, block=4, **options):
        addresses = [getattr(each, "address", each) for each in arguments]
        options = Settings(grid=1, block=block, heap=self.heap, **options)
        self.outcome = kernel(self.level, name).execute(addresses, options)
        return [f"{finding.kind}: {finding.message}" for finding in self.outcome.findings]


@pytest.fixture(params=["ir", "machine code"])
def device(request):
    return Device(request.param)


def test_a_pointer_is_a_place_in_its_allocation(device):
    a, b = device.allocate("a", np.int32([1, 2, 3, 4])), device.allocate("b")
    assert device.launch("triple", a.address + 8, b, block=2) == []
    assert b.bytes.view(np.int32)[:2].tolist() == [999, 1332]
    (finding,) = device.launch("triple", a.address + 8, b, block=3)
    assert finding.startswith("out-of-bounds: it reads a[16]")


def test_a_copy_of_unwritten_bytes_is_no_fault_until_it_is_used(device):
    a, b, c = device.allocate("a"), device.allocate("b", np.int32([1, 2, 3, 4])), device.allocate("c")
    a.note_write(0, 12)
    assert device.launch("copy", a, b) == []
    assert device.launch("triple", b, c, block=3) == []
    (finding,) = device.launch("triple", b, c)
    assert finding.startswith("uninitialized")
    assert "it reads b[12], which was never written" in finding


@pytest.mark.parametrize("check", [True, False])
def test_an_allocation_that_is_wholly_written_has_no_record(device, check):
    a, b = device.allocate("a", np.int32([1, 2, 3, 4])), device.allocate("b")
    device.launch("copy", a, b, block=2, check=check)
    assert (b.written is not None) == check
    device.launch("copy", a, b.address + 8, block=2, check=check)
    assert b.written is None


def test_padding_from_lds_stays_unwritten_where_the_source_has_structs(device):
    a, b = device.allocate("a", np.int32([1, 2])), device.allocate("b")
    assert device.launch("stage", b, 0, block=1)
    assert device.launch("stage_and_add", b, 0, block=1, has_padding=True)
    assert device.launch("stage", a, 0, block=1, has_padding=True) == []
    assert "it reads a[4], which was never written" in device.launch("triple", a, b, block=2)[0]


def test_an_atomic_sum_must_start_from_a_value(device):
    a = device.allocate("a")
    assert "a[0], which was never written" in device.launch("count", a, block=1)[0]
    a.note_write(0, 4)
    assert device.launch("count", a, block=1) == []


def test_a_launch_knows_only_the_allocations_that_its_pointers_lead_to(device):
    rows = [device.allocate(f"row{n}", np.int32([n])) for n in range(100)]
    table, out = device.allocate("table", np.uint64([rows[42].address])), device.allocate("out")
    assert device.launch("follow", table, 0, out, block=1) == []
    assert out.bytes[0] == 42
    assert {each.name for each in device.outcome.launch.memory.allocations.values()} == {"out", "table", "row42"}
    table.bytes.view(np.uint64)[0] += np.uint64(4)
    assert "it reads byte 4 of row42, outside its 4 bytes" in device.launch("follow", table, 0, out, block=1)[0]
    device.heap.free(rows[42])
    assert device.launch("follow", table, 0, out, block=1) == [
        "use-after-free: it reads byte 4 of row42, which has been freed"
    ]
    with pytest.raises(InputError, match="it reaches table by a pointer that simgpu cannot follow"):
        device.launch("follow", table.address ^ 1 << 60, 1 << 60, out, block=1)


def test_freed_memory_and_the_hosts_are_faults_only_if_they_are_used(device):
    a, b = device.allocate("a", np.int32([1, 2, 3, 4])), device.allocate("b")
    host = np.zeros(4, np.int32)
    assert "which lies in no allocation of the device's" in device.launch("copy", a, host.ctypes.data)[0]
    assert not host.any()
    device.heap.free(b)
    assert device.launch("copy", a, b.address + 4) == ["use-after-free: it writes byte 4 of b, which has been freed"]


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(1, 99), st.integers(0, 9))), st.lists(st.integers(0, 120)), st.integers(0, 3))
def test_a_search_finds_what_single_look_ups_do(spans, addresses, slack):
    heap = Heap(slack)
    for start, size in spans:
        heap.add(Allocation("", start, np.zeros(size, np.uint8)))
    assert set(heap.among(np.uint64(addresses))) == set(map(heap.at, addresses)) - {None}
