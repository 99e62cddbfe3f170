import numpy as np
import pytest

import simgpu
from tests.kernels import LDS, execute, kernel_text, launch

FAT = "#amdgpu.address_space<fat_raw_buffer>"
COPY = kernel_text(
    "%in: memref<4x50xf32>, %out: memref<4x64xf32>",
    """%x = memref.load %in[%wg, %tid] : memref<4x50xf32>
  memref.store %x, %out[%wg, %tid] : memref<4x64xf32>""",
)


@pytest.mark.parametrize("check", [True, False])
@pytest.mark.parametrize("batch_size", [1, 4])
def test_a_stray_access_is_named_in_the_users_terms(check, batch_size):
    arguments = [np.zeros((4, 50), np.float32), np.zeros((4, 64), np.float32)]
    (finding,) = execute(COPY, arguments, grid=4, block=64, check=check, batch_size=batch_size).findings
    assert (finding.kind, finding.line, finding.count) == ("out-of-bounds", 2, 14)
    assert "arg0[4, 0]" in finding.message
    assert finding.sites[0].who == "workgroup (3,0,0), wave 0, lane 50"


@pytest.mark.parametrize("index", [-1, 8, 2**61, 2**40])
@pytest.mark.parametrize("space", ["", f", {LDS}"])
def test_lds_and_private_memory_are_bounded(index, space):
    body = f"""%m = memref.alloc() : memref<8xi8{space}>  %x = arith.constant 1 : i8
  memref.store %x, %m[%at] : memref<8xi8{space}>"""
    with pytest.raises(simgpu.KernelFault, match=r"line 3: out-of-bounds: it writes %m\["):
        launch("%at: index", body, index, grid=2, block=64)


def test_a_stray_store_touches_nothing():
    memory = np.zeros(12, np.int32)
    body = "%v = arith.constant dense<7> : vector<2xi32>  vector.store %v, %m[%tid] : memref<4xi32>, vector<2xi32>"
    with pytest.raises(simgpu.KernelFault):
        launch("%m: memref<4xi32>", body, memory[4:8], block=8)
    assert memory.tolist() == [0] * 4 + [7] * 4 + [0] * 4


def test_inactive_lanes_never_fault():
    source, out = np.arange(5, dtype=np.int32), np.zeros(5, np.int32)
    body = """%in_range = arith.cmpi ult, %tid, %c5 : index
  scf.if %in_range { %x = memref.load %a[%tid] : memref<5xi32>  memref.store %x, %b[%tid] : memref<5xi32> }"""
    launch("%a: memref<5xi32>, %b: memref<5xi32>", body, source, out, block=128)
    assert (out == source).all()


def test_each_lane_has_its_own_private_memory_and_each_workgroup_its_lds():
    out = np.zeros((2, 70), np.int64)
    body = f"""%own = memref.alloca() : memref<2xindex>  %shared = memref.alloc() : memref<70xindex, {LDS}>
  memref.store %gid, %own[%c1] : memref<2xindex>
  %mine = memref.load %own[%c1] : memref<2xindex>
  memref.store %mine, %shared[%tid] : memref<70xindex, {LDS}>
  gpu.barrier
  %mirror = affine.apply affine_map<(t) -> (69 - t)>(%tid)
  %theirs = memref.load %shared[%mirror] : memref<70xindex, {LDS}>
  memref.store %theirs, %out[%wg, %tid] : memref<2x70xindex>"""
    launch("%out: memref<2x70xindex>", body, out, grid=2, block=70)
    assert (out == np.arange(140).reshape(2, 70)[:, ::-1]).all()


def test_lanes_may_choose_different_buffers():
    a, b, out = np.arange(64, dtype=np.int32), -np.arange(64, dtype=np.int32), np.zeros(64, np.int32)
    body = """%odd = arith.index_castui %tid : index to i1
  %m = arith.select %odd, %a, %b : memref<64xi32>
  %x = memref.load %m[%tid] : memref<64xi32>
  memref.store %x, %out[%tid] : memref<64xi32>"""
    launch("%a: memref<64xi32>, %b: memref<64xi32>, %out: memref<64xi32>", body, a, b, out, block=64)
    assert (out == np.where(a % 2, a, b)).all()


def test_a_buffer_resource_checks_each_dword_alone():
    source, out = np.arange(1, 8, dtype=np.float16), np.ones((4, 4), np.float16)
    body = f"""%r = amdgpu.fat_raw_buffer_cast %a : memref<7xf16> to memref<7xf16, {FAT}>
  %at = affine.apply affine_map<(t) -> (t * 4 - 4)>(%tid)
  %v = vector.load %r[%at] : memref<7xf16, {FAT}>, vector<4xf16>
  vector.store %v, %out[%tid, %c0] : memref<4x4xf16>, vector<4xf16>"""
    outcome = execute(kernel_text("%a: memref<7xf16>, %out: memref<4x4xf16>", body), [source, out], grid=1, block=4)
    assert out.tolist() == [[0, 0, 0, 0], [1, 2, 3, 4], [5, 6, 0, 0], [0, 0, 0, 0]]
    assert (outcome.findings, outcome.launch.clamped) == ([], 3)


@pytest.mark.parametrize(("valid", "expected"), [(12, [7, 7, 7, 0]), (64, None)])
def test_a_buffer_resource_drops_stores_but_does_not_excuse_the_real_bound(valid, expected):
    out = np.zeros(4, np.int32)
    body = f"""%r = amdgpu.fat_raw_buffer_cast %m validBytes(%n) : memref<4xi32> to memref<4xi32, {FAT}>
  %x = arith.constant 7 : i32  memref.store %x, %r[%tid] : memref<4xi32, {FAT}>"""
    outcome = execute(kernel_text("%m: memref<4xi32>, %n: i64", body), [out, valid], grid=1, block=64)
    assert [finding.count for finding in outcome.findings] == ([] if expected else [12])
    assert out.tolist() == (expected or [7] * 4)


def test_raw_buffer_operations_add_their_offsets():
    source, out = np.arange(1, 9, dtype=np.float32), np.full(8, 0.5, np.float32)
    body = """%i = arith.index_cast %tid : index to i32  %two = arith.constant 2 : i32
  %x = "amdgpu.raw_buffer_load"(%a, %i, %two) {indexOffset = 1 : i32, operandSegmentSizes = array<i32: 1, 1, 1>}
      : (memref<8xf32>, i32, i32) -> f32
  %old = "amdgpu.raw_buffer_atomic_fadd"(%x, %b, %i) {operandSegmentSizes = array<i32: 1, 1, 1, 0>}
      : (f32, memref<8xf32>, i32) -> f32"""
    launch("%a: memref<8xf32>, %b: memref<8xf32>", body, source, out, block=64)
    assert out.tolist() == [4.5, 5.5, 6.5, 7.5, 8.5, 0.5, 0.5, 0.5]


@pytest.mark.parametrize("threads", [1, 2])
def test_atomics_go_in_thread_order(threads):
    values = np.random.default_rng(1).standard_normal(3 * 70).astype(np.float32)
    sums, seen = np.zeros(3, np.float32), np.zeros_like(values)
    body = """%x = memref.load %v[%gid] : memref<210xf32>  %bin = arith.remui %gid, %c3 : index
  %old = memref.atomic_rmw addf %x, %sums[%bin] : (f32, memref<3xf32>) -> f32
  memref.store %old, %seen[%gid] : memref<210xf32>"""
    parameters = "%v: memref<210xf32>, %sums: memref<3xf32>, %seen: memref<210xf32>"
    run = launch(parameters, body, values, sums, seen, grid=3, block=70, threads=threads)
    running = np.cumsum(values.reshape(70, 3), axis=0)
    assert (sums == running[-1]).all()
    assert (seen.reshape(70, 3)[1:] == running[:-1]).all()
    assert run.fidelity == [(3, "memref.atomic_rmw", "order-dependent")]


@pytest.mark.parametrize(
    ("kind", "expected"),
    {"addi": 7, "andi": 4, "assign": -3, "maxs": 6, "maxu": -3, "mins": -3, "minu": 4, "muli": -72, "ori": -1,
     "xori": -1}.items(),
)  # fmt: skip
def test_integer_atomics(kind, expected):
    memory = np.array(6, np.int32)
    body = f"""%x = memref.load %v[%tid] : memref<2xi32>
  %old = memref.atomic_rmw {kind} %x, %m[] : (i32, memref<i32>) -> i32"""
    launch("%v: memref<2xi32>, %m: memref<i32>", body, np.array([4, -3], np.int32), memory, block=2)
    assert memory == expected


def test_a_generic_atomic_sees_each_lanes_own_values():
    memory = np.array(1, np.int64)
    body = """%old = memref.generic_atomic_rmw %m[] : memref<index> {
  ^bb0(%current: index):
    %twice = arith.muli %current, %c2 : index  %new = arith.addi %twice, %tid : index
    memref.atomic_yield %new : index
  }"""
    launch("%m: memref<index>", body, memory, block=4)
    assert memory == ((((1 * 2 + 0) * 2 + 1) * 2 + 2) * 2 + 3)


def test_packed_elements_share_bytes():
    source, out = np.array([0x21, 0x43, 0x65], np.uint8), np.zeros(3, np.uint8)
    body = """%x = memref.load %a[%tid] : memref<6xi4>
  %at = arith.subi %c5, %tid : index  memref.store %x, %b[%at] : memref<6xi4>"""
    launch("%a: memref<6xi4>, %b: memref<6xi4>", body, source, out, block=6)
    assert out.tolist() == [0x56, 0x34, 0x12]


def test_a_read_only_array_is_never_written():
    memory = np.zeros(1, np.int64)
    memory.flags.writeable = False
    with pytest.raises(simgpu.InputError, match=r"line 2: .*arg0.*read-only"):
        launch("%m: memref<1xindex>", "memref.store %c7, %m[%c0] : memref<1xindex>", memory)
    assert memory == 0


def test_a_null_pointer_faults_only_when_used():
    launch("%m: memref<1xindex>", "", None)
    with pytest.raises(simgpu.KernelFault, match="null"):
        launch("%m: memref<1xindex>", "memref.store %c7, %m[%c0] : memref<1xindex>", None)


def test_only_the_chosen_workgroups_of_a_huge_grid_run():
    out = np.zeros(2**29, np.int64)
    body = "memref.store %wg, %m[%gid] : memref<536870912xindex>"
    launch("%m: memref<536870912xindex>", body, out, grid=2**23, block=64, only_workgroups=[2**23 - 1, 1])
    assert (out[[0, 64, 127, 128, -65, -64]] == [0, 1, 1, 0, 0, 2**23 - 1]).all()


@pytest.mark.parametrize("inside", [True, False])
def test_a_loop_may_swap_buffers_but_not_hand_on_its_own(inside):
    """With one buffer for all trips, the second would read what it has just written."""
    allocation = "%new = memref.alloca() : memref<i32>"
    text = f"""func.func @f() -> i32 {{
      %c0 = arith.constant 0 : i32  %c1 = arith.constant 1 : i32  %c3 = arith.constant 3 : i32
      %first = memref.alloca() : memref<i32>  %second = memref.alloca() : memref<i32>
      memref.store %c0, %first[] : memref<i32>
      %r:3 = scf.for %i = %c0 to %c3 step %c1 iter_args(%old = %first, %spare = %second, %seen = %c0)
          -> (memref<i32>, memref<i32>, i32) : i32 {{
        {allocation if inside else "%new = memref.cast %spare : memref<i32> to memref<i32>"}
        memref.store %i, %new[] : memref<i32>
        %before = memref.load %old[] : memref<i32>
        scf.yield %new, %old, %before : memref<i32>, memref<i32>, i32
      }}
      return %r#2 : i32
    }}"""
    kernel = simgpu.parse(text, target="gfx942")
    if inside:
        with pytest.raises(simgpu.InputError, match=r"line 7: memref\.alloca: the loop hands it on"):
            kernel.launch()
    else:
        assert kernel.launch().results[0].tolist() == [1]


@pytest.mark.parametrize("between", ["", f"memref.store %zero, %m[%tid] : memref<128xi32, {LDS}>"])
@pytest.mark.parametrize("distance", [64, 65])
def test_a_vector_made_of_single_loads(between, distance):
    """Unchecked, they become one load: but not across a store, nor if one may stray."""
    body = f"""%m = memref.alloc() : memref<128xi32, {LDS}>  %zero = arith.constant 0 : i32
  %distance = arith.constant {distance} : index  %far = arith.addi %tid, %distance : index
  %pair = vector.load %io[%tid, %c0] : memref<64x2xi32>, vector<2xi32>  %twice = arith.addi %tid, %tid : index
  vector.store %pair, %m[%twice] : memref<128xi32, {LDS}>, vector<2xi32>
  %a = memref.load %m[%tid] : memref<128xi32, {LDS}>  %b = memref.load %m[%far] : memref<128xi32, {LDS}>
  {between}
  %both = vector.from_elements %b, %a : vector<2xi32>
  vector.store %both, %io[%tid, %c0] : memref<64x2xi32>, vector<2xi32>"""
    io = np.arange(1, 129, dtype=np.int32).reshape(64, 2)
    outcome = execute(kernel_text("%io: memref<64x2xi32>", body), [io], grid=1, block=64, check=False)
    assert [finding.kind for finding in outcome.findings] == ["out-of-bounds"] * (distance == 65)
    assert io[:63].tolist() == [[lane + distance + 1, lane + 1] for lane in range(63)]
