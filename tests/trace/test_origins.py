"""Origins within a lane, and in memory that several buffers share."""

import numpy as np
import pytest

import simgpu
from tests.kernels import launch


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.trace"


def origin(path, name):
    return simgpu.read_trace(path).values(name)[0].origins[0][0][0]


@pytest.mark.parametrize(
    ("count", "type", "dtype"),
    [(2, "f32", np.float32), (4, "f16", np.float16), (8, "i8", np.int8), (2, "f32", np.uint8)],
)
def test_a_reduction_within_a_lane_is_the_origin_of_its_result(path, count, type, dtype):
    body = f"""%x = vector.load %m[%c0] : memref<?x{type}>, vector<{count}x{type}>
  %sum = vector.reduction <add>, %x : vector<{count}x{type}> into {type}"""
    launch(f"%m: memref<?x{type}>", body, np.ones(8, dtype), trace=path)
    assert origin(path, "sum") == f"line {simgpu.read_trace(path).values('sum')[0].line}"


def test_arithmetic_on_two_packed_elements_comes_from_neither_alone(path):
    body = """%x = memref.load %m[%c0] : memref<1xi32>  %signs = arith.constant 0x80008000 : i32
  %flipped = arith.xori %x, %signs : i32
  %low = arith.trunci %x : i32 to i16  %wide = arith.extui %low : i16 to i32  %half = arith.sitofp %wide : i32 to f32"""
    launch("%m: memref<1xi32>", body, np.ones((1, 2), np.uint16), trace=path)
    assert origin(path, "flipped").startswith("line")
    assert origin(path, "half") == "arg0[0, 0]"


@pytest.mark.parametrize(("dtype", "name"), [(np.float32, "arg0[0, 1]"), (np.uint8, "arg0[0, 4]")])
def test_a_conversion_keeps_its_origin(path, dtype, name):
    body = "%x = memref.load %m[%c1] : memref<2xf32>  %half = arith.truncf %x : f32 to f16"
    launch("%m: memref<2xf32>", body, np.ones((1, 2), np.float32).view(dtype), trace=path)
    assert origin(path, "half") == origin(path, "x") == name


RELAY = """%x = memref.load %a[%c0] : memref<?xindex>  memref.store %x, %a[%c3] : memref<?xindex>
  %y = memref.load %b[%c1] : memref<?xindex>  memref.store %y, %b[%c4] : memref<?xindex>"""


@pytest.mark.parametrize(
    ("is_view", "first", "last"), [(False, "arg0[0]", "arg0[6]"), (True, "reachable0[1]", "reachable0[7]")]
)
def test_a_value_is_followed_through_arrays_that_overlap(path, is_view, first, last):
    memory = np.arange(10)
    a, b, reachable = memory[1:], memory[3:], [memory] * is_view
    launch("%a: memref<?xindex>, %b: memref<?xindex>", RELAY, a, b, reachable=reachable, trace=path)
    assert memory.tolist() == [0, 1, 2, 3, 1, 5, 6, 1, 8, 9]
    assert origin(path, "y") == first
    assert f"from {first}\n" in simgpu.read_trace(path).why(last)


def test_memory_that_only_a_stored_pointer_leads_to_is_rewound_and_followed(path):
    kernel = """define amdgpu_kernel void @k(ptr addrspace(1) %table) "target-cpu"="gfx942" {
  %p = load ptr addrspace(1), ptr addrspace(1) %table
  %x = load i32, ptr addrspace(1) %p
  %y = add i32 %x, 1
  store i32 %y, ptr addrspace(1) %p
  ret void
}"""
    data = np.array([10, 20], np.int32)
    simgpu.parse(kernel).launch(np.array([data[1:].ctypes.data], np.uint64), reachable=[data], trace=path)
    assert data.tolist() == [10, 21]
    trace = simgpu.read_trace(path)
    assert trace.values("x")[0].numbers.item() == 20
    assert trace.why("reachable0[1]").startswith("reachable0[1] = 21 was written at line 5")
    assert "from reachable0[1]\n" in trace.why("reachable0[1]")
