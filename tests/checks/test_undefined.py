"""Poison and uninitialised memory are faults only where they come to matter."""

import numpy as np
import pytest

from tests.checks.kernels import llvm_outcome, outcome, verdict
from tests.kernels import LDS, execute

KEEP = "memref.store %r, %out[%tid] : G"
POISON, UNWRITTEN = "%p = ub.poison : i32", "%p = memref.load %lds[%tid] : L"
ZERO, PRIVATE = "%zero = arith.constant 0 : i32", "memref<4xi32, #gpu.address_space<private>>"
FAT = "memref<256xi32, #amdgpu.address_space<fat_raw_buffer>>"
AS_INDEX, AS_CONDITION = "%i = arith.index_cast %p : i32 to index", "%b = arith.cmpi eq, %p, %one : i32"


@pytest.mark.parametrize(("source", "kind"), [(POISON, "poison"), (UNWRITTEN, "uninitialized")])
@pytest.mark.parametrize(
    ("use", "matters"),
    [
        ("%r = arith.addi %p, %one : i32", False),
        (f"%r = arith.addi %p, %one : i32; {KEEP}", True),
        (f"{ZERO}; %r = arith.muli %p, %zero : i32; {KEEP}", True),
        (f"%r = arith.select %few, %p, %one : i32; {KEEP}", True),
        (f"%r = arith.select %few, %one, %p : i32; scf.if %few {{; {KEEP}; }}", False),
        (f"{AS_CONDITION}; %r = arith.select %b, %one, %v : i32; {KEEP}", True),
        (f"%r = scf.if %few -> i32 {{; scf.yield %one : i32; }} else {{; scf.yield %p : i32; }}; {KEEP}", True),
        (f"%r = scf.for %i = %c0 to %c2 step %c1 iter_args(%a = %p) -> i32 {{; scf.yield %v : i32; }}; {KEEP}", False),
        (f"{AS_INDEX}; %r = memref.load %in[%i] : G", True),
        (f"{AS_CONDITION}; scf.if %b {{; memref.store %one, %out[%tid] : G; }}", True),
        ("%r = memref.atomic_rmw addi %p, %out[%c0] : (i32, memref<256xi32>) -> i32", True),
        ("memref.store %p, %lds[%tid] : L", False),
        (f"memref.store %p, %lds[%tid] : L; gpu.barrier; %r = memref.load %lds[%far] : L; {KEEP}", True),
        (
            "memref.store %p, %lds[%tid] : L; memref.store %v, %lds[%tid] : L; %r = memref.load %lds[%tid] : L; "
            f"{KEEP}",
            False,
        ),
        (
            f"%a = memref.alloca() : {PRIVATE}; memref.store %p, %a[%c1] : {PRIVATE}; "
            f"%r = memref.load %a[%c1] : {PRIVATE}; {KEEP}",
            True,
        ),
        (
            "%w = vector.from_elements %p, %v : vector<2xi32>; "
            f"%r = vector.extract %w[1] : i32 from vector<2xi32>; {KEEP}",
            False,
        ),
        (
            "%w = vector.from_elements %p, %v : vector<2xi32>; "
            f"%r = vector.reduction <add>, %w : vector<2xi32> into i32; {KEEP}",
            True,
        ),
        (
            "%q = arith.select %few, %p, %one : i32; %r = gpu.subgroup_reduce add %q : (i32) -> i32; "
            f"scf.if %few {{; }} else {{; {KEEP}; }}",
            True,
        ),
        (
            "%w = vector.from_elements %v, %p : vector<2xi32>; %m = vector.constant_mask [1] : vector<2xi1>; "
            "vector.maskedstore %out[%tid], %m, %w : G, vector<2xi1>, vector<2xi32>",
            False,
        ),
        (
            f"%fat = amdgpu.fat_raw_buffer_cast %out : memref<256xi32> to {FAT}; "
            f"%past = arith.constant 256 : index; memref.store %p, %fat[%past] : {FAT}",
            False,
        ),
    ],
)
def test_where_an_undefined_value_matters(source, kind, use, matters):
    result = outcome(f"{source}; {use}")
    assert verdict(result) == (kind if matters else "clean")
    assert all("from line 3" in finding.message and finding.sites[1].line == 3 for finding in result.findings)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("%r = arith.shli %one, %id : i32", "poison"),
        ("%s = arith.shli %one, %id : i32; %r = arith.select %few, %s, %one : i32", "clean"),
        ("%r = arith.subi %one, %v overflow<nuw> : i32", "poison"),
        ("%r = arith.subi %one, %v overflow<nsw> : i32", "clean"),
        (f"{POISON}; {ZERO}; %r = arith.andi %p, %zero : i32", "poison"),
        (f"{UNWRITTEN}; {ZERO}; %r = arith.andi %p, %zero : i32", "clean"),
        (f"{UNWRITTEN}; %r = arith.andi %p, %one : i32", "uninitialized"),
        (
            f"%a = memref.alloca() : {PRIVATE}; memref.store %v, %a[%c0] : {PRIVATE}; "
            f"%r = memref.load %a[%c1] : {PRIVATE}",
            "uninitialized",
        ),
        (f"%r = memref.atomic_rmw addi %one, %lds[%tid] : (i32, memref<256xi32, {LDS}>) -> i32", "uninitialized"),
        (
            f"%o = memref.atomic_rmw maxs %one, %lds[%tid] : (i32, memref<256xi32, {LDS}>) -> i32; "
            "%r = memref.load %lds[%tid] : L",
            "uninitialized",
        ),
        (
            f"%o = memref.atomic_rmw assign %one, %lds[%tid] : (i32, memref<256xi32, {LDS}>) -> i32; "
            "%r = memref.load %lds[%tid] : L",
            "clean",
        ),
        (
            f"{POISON}; %at = arith.constant 255 : index; "
            "%w = vector.transfer_read %in[%at], %p : G, vector<2xi32>; "
            "%r = vector.extract %w[0] : i32 from vector<2xi32>",
            "clean",
        ),
        (
            f"{POISON}; %at = arith.constant 255 : index; "
            "%w = vector.transfer_read %in[%at], %p : G, vector<2xi32>; "
            "%r = vector.extract %w[1] : i32 from vector<2xi32>",
            "poison",
        ),
    ],
)
def test_where_undefined_values_begin(body, expected):
    assert verdict(outcome(f"{body}; {KEEP}")) == expected


PACKED = "%w = insertelement <4 x i8> {}, i8 7, i32 1\n%p = bitcast <4 x i8> %w to i32"


@pytest.mark.parametrize("filler", ["undef", "poison"])
@pytest.mark.parametrize(
    ("unpacking", "matters"),
    [
        ("%r = add i32 %p, 0", True),
        ("%r = and i32 %p, 65280", False),
        ("%r = and i32 %p, 65408", True),
        ("%r = or i32 %p, -65281", False),
        ("%s = lshr i32 %p, 8\n%t = trunc i32 %s to i8\n%r = sext i8 %t to i32", False),
        ("%s = lshr i32 %p, 12\n%t = trunc i32 %s to i4\n%r = zext i4 %t to i32", False),
        ("%s = lshr i32 %p, 9\n%t = trunc i32 %s to i8\n%r = zext i8 %t to i32", True),
        ("%s = shl i32 %p, 16\n%r = ashr i32 %s, 24", False),
        ("%z = zext i32 %p to i64\n%s = shl i64 %z, 48\n%t = lshr i64 %s, 56\n%r = trunc i64 %t to i32", False),
        ("%z = zext i32 %p to i64\n%s = shl i64 %z, 48\n%t = lshr i64 %s, 48\n%r = trunc i64 %t to i32", True),
        ("%r = freeze i32 %p", False),
        ("%r = call i32 @llvm.amdgcn.ubfe.i32(i32 %p, i32 8, i32 8)", False),
        ("%r = call i32 @llvm.amdgcn.sbfe.i32(i32 %p, i32 8, i32 9)", True),
        (
            "store i32 %p, ptr addrspace(3) %mine\n%q = getelementptr i8, ptr addrspace(3) %mine, i32 1\n"
            "%t = load i8, ptr addrspace(3) %q\n%r = zext i8 %t to i32",
            False,
        ),
        ("store i32 %p, ptr addrspace(3) %mine\n%t = load i8, ptr addrspace(3) %mine\n%r = zext i8 %t to i32", True),
    ],
)
def test_packed_neighbours_are_followed_bit_by_bit(filler, unpacking, matters):
    body = f"{PACKED.format(filler)}\n{unpacking}\nstore i32 %r, ptr addrspace(1) %my_out"
    assert verdict(llvm_outcome(body)) == ("poison" if matters else "clean")


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("%b = and i1 undef, false\n%r = zext i1 %b to i32", "clean"),
        ("%b = and i1 poison, false\n%r = zext i1 %b to i32", "poison"),
        ("%b = select i1 false, i1 poison, i1 false\n%r = zext i1 %b to i32", "clean"),
        ("%o = add nuw i32 %v, -1\n%z = zext i32 %o to i64\n%s = lshr i64 %z, 32\n%r = trunc i64 %s to i32", "poison"),
        ("%r = or disjoint i32 %tid, 1", "poison"),
        ("%r = or disjoint i32 %tid, 128", "clean"),
        ("store i16 1, ptr addrspace(3) %mine\n%r = load i32, ptr addrspace(3) %mine", "uninitialized"),
        ("store i16 1, ptr addrspace(3) %mine\n%x = load i32, ptr addrspace(3) %mine\n%r = and i32 %x, 65535", "clean"),
        ("%a = alloca i32, addrspace(5)\n%r = load i32, ptr addrspace(5) %a", "uninitialized"),
    ],
)
def test_llvm_ir(body, expected):
    assert verdict(llvm_outcome(f"{body}\nstore i32 %r, ptr addrspace(1) %my_out")) == expected


def test_nibbles_of_lds_are_defined_one_by_one():
    nibbles = f"memref<256xi4, {LDS}>"
    body = f"""%n = memref.alloc() : {nibbles}; %t = arith.trunci %v : i32 to i4; %even = arith.muli %tid, %c2 : index
        %odd = arith.addi %even, %c1 : index; memref.store %t, %n[%even] : {nibbles}
        %x = memref.load %n[%AT] : {nibbles}; %r = arith.extui %x : i4 to i32; {KEEP}"""
    assert verdict(outcome(body.replace("AT", "even"))) == "clean"
    assert verdict(outcome(body.replace("AT", "odd"))) == "uninitialized"


@pytest.mark.parametrize(("operand", "spoiled"), [("a", "lanes 0..15"), ("b", "lanes 3, 19, 35, 51"), ("c", "lane 3")])
def test_a_matrix_instruction_spoils_only_a_row_or_a_column(operand, spoiled):
    """Lane 3 holds row 3 of A and column 3 of B; lane 16q + r holds rows 4q to 4q + 3 of column r of the result."""
    values = dict.fromkeys("abc", "%good") | {operand: "%bad"}
    body = f"""%good = arith.constant 0.0 : f32; %p = ub.poison : f32; %third = arith.cmpi eq, %tid, %c3 : index
        %bad = arith.select %third, %p, %good : f32; %c = vector.broadcast {values["c"]} : f32 to vector<4xf32>
        %d = amdgpu.mfma 16x16x4 {values["a"]} * {values["b"]} + %c : f32, f32, vector<4xf32>
        %e = vector.extract %d[3] : f32 from vector<4xf32>; %r = arith.bitcast %e : f32 to i32; {KEEP}"""
    (finding,) = outcome(body, waves=1).findings
    assert f"in {spoiled} of wave 0" in finding.message


def test_lds_is_fresh_in_each_workgroup_however_they_are_batched():
    body = """%z = arith.cmpi ne, %wg, %c2 : index; scf.if %z {; memref.store %v, %lds[%tid] : L; }
        %r = memref.load %lds[%tid] : L; memref.store %r, %out[%gid] : G"""
    together, apart = (outcome(body, waves=1, grid=4, batch_size=size).findings for size in (4, 1))
    assert together == apart
    assert [(each.workgroup, each.count) for each in together] == [(2, 64)]
    assert "reaches arg1[128]" in together[0].message
    assert "it reads %lds[0], which was never written" in together[0].message


def test_an_allocation_in_a_loop_is_fresh_on_each_trip():
    body = f"""scf.for %i = %c0 to %c2 step %c1 {{
        %a = memref.alloca() : {PRIVATE}; %fill = arith.cmpi WHEN, %i, %c0 : index
        scf.if %fill {{; memref.store %v, %a[%c0] : {PRIVATE}; }}
        %r = memref.load %a[%c0] : {PRIVATE}; {KEEP}; }}"""
    assert verdict(outcome(body.replace("WHEN", "uge"))) == "clean"
    (finding,) = outcome(body.replace("WHEN", "eq")).findings
    assert finding.kind == "uninitialized" and "trip 1" in finding.sites[0].who


def test_a_lifetime_starts_with_nothing():
    body = """%a = alloca i32, addrspace(5)
        store i32 %v, ptr addrspace(5) %a
        call void @llvm.lifetime.start.p5(ptr addrspace(5) %a)
        %r = load i32, ptr addrspace(5) %a
        store i32 %r, ptr addrspace(1) %my_out"""
    assert verdict(llvm_outcome(body)) == "uninitialized"


def test_returning_poison_is_a_note():
    text = "func.func @f(%a: i32) -> (i32, i32) {\n%p = arith.shli %a, %a : i32\nreturn %a, %p : i32, i32 }"
    (note,) = execute(text, [np.int32([1, 40, 3])]).notes
    assert note.message.startswith("poison from line 2 reaches result 1, in lane 1")


def test_a_read_that_outruns_its_write_is_only_a_race():
    assert verdict(outcome(f"%r = memref.load %lds[%far] : L; memref.store %v, %lds[%tid] : L; {KEEP}")) == "race"
