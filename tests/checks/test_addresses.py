"""Accesses that the hardware lets pass, and that still look mistaken; and the masking that only looks like them."""

import numpy as np
import pytest

import simgpu
from tests import kernels
from tests.llvm.support import launch

P = "ptr addrspace(1)"
FAT = "#amdgpu.address_space<fat_raw_buffer>"


def through_descriptor(offset, size="2147483646", data=None, n=0, type="i32", base="%in", **options):
    """The notes on 4 lanes' loads. `offset` computes %at; %own is 4 bytes for each lane."""
    data, out = np.arange(16, dtype=np.int32) if data is None else data, np.zeros(4, np.int32)
    body = f"""%own = shl i32 %tid, 2
        %wg = call i32 @llvm.amdgcn.workgroup.id.x()
        %row = getelementptr [2 x i32], {P} %in, i32 %wg
        %long = zext i32 %n to i64
        {offset}
        %r = call ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc.p8.p1({P} {base}, i16 0, i64 {size}, i32 159744)
        %x = call {type} @llvm.amdgcn.raw.ptr.buffer.load.{type}(ptr addrspace(8) %r, i32 %at, i32 0, i32 0)"""
    run = launch(f"{P} %in, {P} %out, i32 %n", body, data, out, n, **{"block": 4, "grid": 1} | options)
    assert all(note.kind == "out-of-bounds" and note.line == 8 + offset.count("\n") + 1 for note in run.notes)
    return [note.message for note in run.notes]


OWN = "%at = add i32 %own, 0"


@pytest.mark.parametrize("minus", ["8", "%n", "%loaded"])
def test_a_negative_offset_is_noted(minus):
    loaded = f"%p = getelementptr i32, {P} %in, i32 8\n%loaded = load i32, {P} %p"
    (note,) = through_descriptor(f"{loaded}\n%at = sub i32 %own, {minus}", n=8)
    assert "at the negative offset -8" in note


@pytest.mark.parametrize("limit", ["2", "%n", "%loaded"])
@pytest.mark.parametrize(
    "masking",
    [
        "%at = select i1 %ok, i32 %own, i32 -2147483648",
        "%at = select i1 %ok, i32 %own, i32 -1",
        "%i = select i1 %ok, i32 %tid, i32 -1\n%at = shl i32 %i, 2",
        "%no = xor i1 %ok, true\n%all = sext i1 %no to i32\n%at = or i32 %own, %all",
        "%far = select i1 %ok, i32 0, i32 32\n%at = add i32 %own, %far",
        "br label %a\na:\nbr i1 %ok, label %b, label %c\nb:\nbr label %c\nc:\n%at = phi i32 [-4, %a], [%own, %b]",
        "%m = select i1 %ok, i32 %own, i32 -4\n%odd = trunc i32 %tid to i1\nbr label %a\na:\n"
        "br i1 %odd, label %b, label %c\nb:\n%o = add i32 %m, 0\nbr label %c\nc:\n%at = phi i32 [%m, %a], [%o, %b]",
    ],
)
def test_deliberate_masking_is_not(masking, limit):
    test = f"%p = getelementptr i32, {P} %in, i32 2\n%loaded = load i32, {P} %p\n%ok = icmp ult i32 %tid, {limit}"
    assert through_descriptor(f"{test}\n{masking}", size="32", n=2) == []


@pytest.mark.parametrize(("index", "shift", "notes"), [(-1, 2, 1), (-4, 0, 1), (-1, 0, 0), (2**31 - 1, 2, 0)])
def test_an_index_of_minus_one_is_no_mask_where_the_descriptor_sets_no_limit(index, shift, notes):
    offset = f"%ok = icmp ult i32 %tid, %n\n%i = select i1 %ok, i32 %own, i32 {index}\n%at = shl i32 %i, {shift}"
    assert len(through_descriptor(offset, n=2)) == notes


def test_an_offset_that_overflows_to_far_below_zero_is_noted():
    (note,) = through_descriptor("%i = add i32 %tid, %n\n%at = shl i32 %i, 2", n=1 << 29)
    assert f"negative offset {4 - (1 << 31)}" in note
    assert through_descriptor("%at = add i32 0, -2147483648") == []


def test_a_masked_offset_may_have_been_through_memory():
    reloaded = f"%p = getelementptr i32, {P} %in, i32 %tid\n%at = load i32, {P} %p"
    assert through_descriptor(reloaded, data=np.array([0, 4, -(1 << 31), -(1 << 31)], np.int32)) == []


def test_masking_some_lanes_excuses_no_other():
    offset = "%ok = icmp ult i32 %tid, %n\n%back = sub i32 %own, 4\n%at = select i1 %ok, i32 %back, i32 -2147483648"
    (note,) = through_descriptor(offset, n=2)
    assert "negative offset -4" in note


def test_reading_past_the_arrays_end_is_what_a_descriptor_is_for():
    assert through_descriptor("%at = add i32 %own, 56", size="64") == []


def test_a_dword_that_straddles_the_end_loses_its_bytes():
    (note,) = through_descriptor(OWN, size="%long", data=np.zeros(14, np.uint8), n=14)
    assert "bytes 12 to 13 although they lie inside arg0" in note


@pytest.mark.parametrize(("size", "n"), [("8", 0), ("%long", 4)], ids=["a fixed bound", "elements for bytes"])
def test_a_bound_that_is_too_small_loses_bytes(size, n):
    (note,) = through_descriptor(OWN, size=size, data=np.zeros(4, np.int32), n=n)
    assert "although they lie inside arg0" in note


def test_a_bound_that_the_kernel_works_out_is_its_mask():
    assert through_descriptor(OWN, size="%long", n=8) == []
    assert through_descriptor(OWN, size="8", base="%row", grid=3) == []


class TestLargeArrays:
    @pytest.fixture
    def large(self):
        return np.zeros(5 << 28, np.int32)  # of which the system gives only the pages that are touched

    def test_past_the_largest_bound(self, large):
        (note,) = through_descriptor("%at = add i32 %own, %n", data=large, n=3 << 30)
        assert f"bytes {3 << 30} to" in note

    def test_a_size_that_wrapped(self, large):
        (note,) = through_descriptor("%at = add i32 %own, %n", size=str(large.nbytes), data=large, n=2 << 30)
        assert f"descriptor of {1 << 30} bytes" in note

    @pytest.mark.parametrize(("n", "wraps"), [(1 << 29, False), (1 << 30, True)])
    def test_an_offset_that_wrapped(self, large, n, wraps):
        notes = through_descriptor("%i = add i32 %n, %tid\n%at = mul i32 %i, 4", size="4294967295", data=large, n=n)
        assert notes == ["it reads arg0[0], as its 32-bit offset wrapped"] * wraps

    @pytest.mark.parametrize(
        ("index", "wraps"), [("%i = add i32 %product, 0", True), ("%i = urem i32 %product, 9", False)]
    )
    def test_a_plain_pointers_index_that_wrapped(self, large, index, wraps):
        body = f"%product = mul i32 %n, 65537\n{index}\n%p = getelementptr i32, {P} %in, i32 %i\n%x = load i32, {P} %p"
        assert len(launch(f"{P} readonly %in, i32 %n", body, large, 65536).notes) == wraps


def test_an_index_that_wraps_in_a_fat_buffer():
    body = f"""%b = amdgpu.fat_raw_buffer_cast %m : memref<?xi32> to memref<?xi32, {FAT}>
        %x = memref.load %b[%i] : memref<?xi32, {FAT}>"""
    notes = kernels.launch("%m: memref<?xi32>, %i: index", body, np.zeros(4, np.int32), (1 << 30) + 1).notes
    assert "arg0[1], as its 32-bit offset wrapped" in notes[0].message


@pytest.mark.parametrize(("offset", "kinds"), [(64, []), (16, ["note"]), (8, ["finding"])])
def test_no_instruction_needs_more_than_16_bytes_of_alignment(offset, kinds):
    body = f"%at = getelementptr i8, {P} %in, i32 {offset}\n%x = load <16 x i32>, {P} %at, align 64"
    try:
        found = ["note" for _ in launch(f"{P} %in", body, np.zeros(64, np.int32)).notes]
    except simgpu.KernelFault as fault:
        found = ["finding" for _ in fault.findings]
    assert found == kinds


def test_an_output_that_is_left_unwritten_is_noted():
    body = f"%at = getelementptr i32, {P} %out, i32 %tid\n{{}}\nstore i32 1, {P} %at"

    def notes(block, more=""):
        return launch(f"{P} %out", body.format(more), np.zeros(10, np.int32), block=block).notes

    (note,) = notes(7)
    assert (note.kind, note.line) == ("unwritten", 5)
    assert note.message == "arg0: 3 of 10 elements were left unwritten, within arg0[7:10]"
    assert notes(10) == notes(7, f"%old = load i32, {P} %at") == []


class TestRows:
    M = "memref<3x4xi32>"

    def notes(self, body, *scalars):
        parameters = ", ".join([f"%m: {self.M}", *(f"%{name}: index" for name in "ij"[: len(scalars)])])
        run = kernels.launch(parameters, body, np.zeros((3, 4), np.int32), *scalars)
        return [note.message for note in run.notes if note.kind == "out-of-bounds"]

    def test_an_index_that_leaves_its_row(self):
        body = f"%x = memref.load %m[%i, %j] : {self.M}\nmemref.store %x, %m[%c0, %c0] : {self.M}"
        assert self.notes(body, 1, 3) == []
        assert self.notes(body, 1, 4) == [
            "it reads arg0[2, 0], but its index 4 is outside dimension 1, whose size is 4"
        ]
        assert "index -1 is outside" in self.notes(body, 1, -1)[0]

    def test_a_vector_that_runs_into_the_next_row(self):
        body = f"%v = arith.constant dense<0> : vector<2xi32>\nvector.store %v, %m[%c0, %i] : {self.M}, vector<2xi32>"
        assert self.notes(body, 2) == []
        assert "arg0[1, 0], but its index 4 is outside" in self.notes(body, 3)[0]

    def test_an_index_that_leaves_a_subview(self):
        tile = "memref<2x2xi32, strided<[4, 1]>>"
        body = (
            f"%t = memref.subview %m[0, 0] [2, 2] [1, 1] : {self.M} to {tile}\n%x = memref.load %t[%c2, %c0] : {tile}"
        )
        body += f"\nmemref.store %x, %m[%c0, %c0] : {self.M}"
        assert "index 2 is outside dimension 0" in self.notes(body)[0]

    @pytest.mark.parametrize(("kept", "noted"), [(0, False), (1, True)])
    def test_an_element_that_is_read_and_dropped_does_not_count(self, kept, noted):
        body = f"""%v = vector.load %m[%c0, %i] : {self.M}, vector<2xi32>
            %x = vector.extract %v[{kept}] : i32 from vector<2xi32>
            memref.store %x, %m[%c0, %c0] : {self.M}"""
        assert len(self.notes(body, 3)) == noted

    def test_a_gather_may_span_rows(self):
        body = f"""%at = arith.constant dense<[1, 9]> : vector<2xindex>
            %all = arith.constant dense<true> : vector<2xi1>
            %p = arith.constant dense<0> : vector<2xi32>
            %v = vector.gather %m[%c0, %c0] [%at], %all, %p : {self.M}, vector<2xindex>, vector<2xi1>, vector<2xi32>
                into vector<2xi32>
            vector.store %v, %m[%c0, %c2] : {self.M}, vector<2xi32>"""
        assert self.notes(body) == []

    def test_a_raw_buffer_access(self):
        body = f"""%row = arith.constant 0 : i32  %column = arith.index_cast %i : index to i32
            amdgpu.raw_buffer_store %row -> %m[%row, %column] : i32 -> {self.M}, i32, i32"""
        assert "index 5 is outside" in self.notes(body, 5)[0]

    def test_an_atomic(self):
        body = f"%one = arith.constant 1 : i32\n%x = memref.atomic_rmw addi %one, %m[%c0, %i] : (i32, {self.M}) -> i32"
        assert "atomically updates arg0[1, 1]" in self.notes(body, 5)[0]

    def test_a_transfer_that_is_padded_past_the_row(self):
        body = f"%p = arith.constant 0 : i32\n%v = vector.transfer_read %m[%c0, %i], %p : {self.M}, vector<4xi32>"
        assert self.notes(body, 2) == []
