"""Buffer descriptors' edges, elements narrower than a byte, and the order of atomics."""

import numpy as np
import pytest

import simgpu
from tests.exactness.support import module_flag, outcome, run

OPEN, ASSUMED, EXACT = {"order-dependent"}, {"assumed"}, set()
FLAGS = {"gfx942": 0x27000, "gfx1100": 0x31027000}
RELAXED = module_flag("amdgpu.buffer.oob.mode", 1)


def fat_load(type, data, records, offset, target="gfx942", after="", flags=None):
    operands = f"ptr addrspace(1) %p, i16 0, i64 {records}, i32 {flags or FLAGS[target]}"
    body = f"""%b = call ptr addrspace(7) @llvm.amdgcn.make.buffer.rsrc.p7.p1({operands});
        %at = getelementptr i8, ptr addrspace(7) %b, i32 %offset; %r = load {type}, ptr addrspace(7) %at"""
    return run(type, "ptr addrspace(1) %p, i32 %offset", body, data, offset, target=target, after=after)


def test_narrow_elements_are_checked_alone_unless_the_module_relaxes_that():
    data = np.arange(1, 9, dtype=np.int8)
    assert fat_load("<8 x i8>", data, 5, 0) == ([1, 2, 3, 4, 5, 0, 0, 0], ASSUMED)
    assert fat_load("<8 x i8>", data, 4, 0) == ([1, 2, 3, 4, 0, 0, 0, 0], EXACT)
    assert fat_load("<8 x i8>", data, 5, 0, after=RELAXED) == ([1, 2, 3, 4, 0, 0, 0, 0], EXACT)


def test_each_instruction_of_a_wide_access_wraps_by_itself():
    data = np.arange(1, 13, dtype=np.int32)
    assert fat_load("<12 x i32>", data, 48, -32)[0] == [0] * 8 + [1, 2, 3, 4]
    assert fat_load("<8 x i32>", data, 48, -8)[0] == [0] * 4 + [3, 4, 5, 6]


def test_a_partly_valid_access_is_assumed_on_rdna():
    data = np.arange(1, 5, dtype=np.int32)
    assert fat_load("<4 x i32>", data, 8, 0, "gfx942") == ([1, 2, 0, 0], EXACT)
    assert fat_load("<4 x i32>", data, 8, 0, "gfx1100") == ([1, 2, 0, 0], ASSUMED)
    assert fat_load("<4 x i32>", data, 8, 16, "gfx1100") == ([0, 0, 0, 0], EXACT)


@pytest.mark.parametrize(("target", "flags"), [("gfx942", 0x7000), ("gfx1100", 0x31000000)])
def test_a_descriptor_needs_a_format(target, flags):
    with pytest.raises(simgpu.InputError, match="no data format"):
        fat_load("i32", np.ones(1, np.int32), 4, 0, target, flags=flags)


def test_nibbles_start_at_their_index_whatever_gives_it():
    text = """func.func @f(%m: memref<16xi4>, %out: memref<32xi4>) {
        %g = gpu.block_id x
        %v = vector.load %m[%g] : memref<16xi4>, vector<2xi4>
        %c3 = arith.constant 3 : index
        %at = arith.muli %g, %c3 : index
        vector.store %v, %out[%at] : memref<32xi4>, vector<2xi4>
        return
    }"""
    nibbles, out = np.arange(16, dtype=np.uint8), np.full(16, 0xFF, np.uint8)
    assert outcome(text, nibbles[::2] | nibbles[1::2] << 4, out, grid=3)[1] == ASSUMED
    assert np.stack([out & 15, out >> 4], 1).ravel()[:10].tolist() == [0, 1, 15, 1, 2, 15, 2, 3, 15, 15]
    assert outcome(text, nibbles[:8], out, grid=1)[1] == EXACT


@pytest.mark.parametrize(
    "line",
    [
        "vector.load %m[%zero] : memref<8xi1>, vector<8xi1>",
        "vector.transfer_read %m[%zero], %no : memref<8xi1>, vector<8xi1>",
    ],
)
def test_a_vector_of_bits_in_global_memory_is_refused(line):
    text = f"""func.func @f(%m: memref<8xi1>) -> vector<8xi1> {{
        %zero = arith.constant 0 : index
        %no = arith.constant false
        %v = {line}
        return %v : vector<8xi1>
    }}"""
    with pytest.raises(simgpu.InputError, match="a bit or a byte"):
        outcome(text, np.ones(8, bool))


@pytest.mark.parametrize(
    ("body", "levels"),
    [
        ("%r = atomicrmw add ptr %p, i32 1 monotonic", OPEN),
        ("%r = atomicrmw umax ptr %p, i32 %id monotonic", OPEN),
        (
            "%x = atomicrmw add ptr %p, i32 %id monotonic; %y = atomicrmw sub ptr %p, i32 1 monotonic;"
            "%r = add i32 0, 0",
            EXACT,
        ),
        (
            "%x = atomicrmw add ptr %p, i32 %id monotonic; %y = atomicrmw xor ptr %p, i32 1 monotonic;"
            "%r = add i32 0, 0",
            OPEN,
        ),
        ("%x = atomicrmw usub_cond ptr %p, i32 %id monotonic; %r = add i32 0, 0", OPEN),
        ("store atomic i32 %id, ptr %p monotonic, align 4; %r = add i32 0, 0", OPEN),
        ("store atomic i32 1, ptr %p monotonic, align 4; %r = add i32 0, 0", EXACT),
    ],
)
def test_the_order_of_atomics_is_open_where_it_shows(body, levels):
    body = f"%id = call i32 @llvm.amdgcn.workitem.id.x(); {body}"
    assert run("i32", "ptr %p", body, np.zeros(1, np.int32), block=128)[1] == levels


def test_an_assigning_atomic_is_open():
    text = """func.func @f(%m: memref<index>) {
        %id = gpu.thread_id x
        %old = memref.atomic_rmw assign %id, %m[] : (index, memref<index>) -> index
        return
    }"""
    assert outcome(text, np.zeros((), np.int64), block=64)[1] == OPEN
