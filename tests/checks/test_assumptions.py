"""Alignments and assumptions; and what a run leaves unwritten."""

import tracemalloc

import numpy as np
import pytest

from tests.checks.kernels import llvm_outcome, outcome, verdict
from tests.kernels import execute, kernel_text

MASKED = (
    "%x = call <2 x i32> @llvm.masked.load(ptr addrspace(1) %source, i32 {}, <2 x i1> splat (i1 true), <2 x i32> undef)"
)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("%x = load <2 x i32>, ptr addrspace(1) %source, align 4", "clean"),
        ("%x = load <2 x i32>, ptr addrspace(1) %source, align 8", "out-of-bounds"),
        ("store i32 %v, ptr addrspace(3) %mine, align 16", "out-of-bounds"),
        (
            "%odd = trunc i32 %tid to i1\nbr i1 %odd, label %b, label %a\na:\n"
            "store i32 %v, ptr addrspace(3) %mine, align 8\nbr label %b\nb:",
            "clean",
        ),
        ("%x = atomicrmw add ptr addrspace(3) %mine, i64 1 monotonic", "out-of-bounds"),
        (MASKED.format(4), "clean"),
        (MASKED.format(8), "out-of-bounds"),
        ("%b = icmp ult i32 %tid, 128\ncall void @llvm.assume(i1 %b)", "clean"),
        ("%b = icmp ult i32 %tid, 127\ncall void @llvm.assume(i1 %b)", "poison"),
    ],
)
def test_promises(body, expected):
    assert verdict(llvm_outcome(body)) == expected


def test_a_broken_alignment_names_the_element():
    (finding,) = outcome("%x = vector.load %in[%tid] {alignment = 16} : G, vector<4xi32>").findings
    assert finding.message == "it reads arg0[1] at byte 4, which breaks its promise of 16-byte alignment"
    assert finding.count == 96


def test_a_masked_vector_keeps_its_alignment_where_any_of_it_is_moved():
    body = """%at = arith.muli %tid, %c2 : index; %m = vector.create_mask %COUNT : vector<4xi1>
        %z = arith.constant dense<0> : vector<4xi32>
        %x = vector.maskedload %in[%at], %m, %z {alignment = 16} : G, vector<4xi1>, vector<4xi32> into vector<4xi32>"""
    assert verdict(outcome(body.replace("COUNT", "c0"))) == "clean"
    assert verdict(outcome(body.replace("COUNT", "c1"))) == "out-of-bounds"


@pytest.mark.parametrize(
    ("parameter", "binding"),
    [
        ("%m: memref<4xindex> {llvm.readonly}", ""),
        (
            "",
            "%m = hal.interface.binding.subspan layout(<bindings = [#hal.pipeline.binding<storage_buffer, ReadOnly>]>)"
            " binding(0) : memref<4xindex>",
        ),
    ],
)
def test_other_ways_to_promise_not_to_write(parameter, binding):
    text = kernel_text(parameter, f"{binding} memref.store %c1, %m[%c0] : memref<4xindex>")
    (finding,) = execute(text, [np.zeros(4, np.int64)], grid=1, block=1).findings
    assert "read-only" in finding.message


def test_what_is_left_unwritten():
    text = kernel_text(
        "%out: memref<4x10xi16>", "%x = arith.constant 0 : i16  memref.store %x, %out[%wg, %tid] : memref<4x10xi16>"
    )

    def gaps(**settings):
        return [str(each) for each in execute(text, [np.zeros((4, 10), np.int16)], grid=4, **settings).unwritten]

    assert gaps(block=10) == []
    assert gaps(block=7) == ["arg0: 12 of 40 elements were left unwritten, within arg0[0:4, 7:10]"]
    assert gaps(block=7, only_workgroups=[1]) == []


def test_a_huge_buffer_costs_only_what_is_touched():
    body = "%x = arith.constant 1 : i8  memref.store %x, %out[%gid] : memref<?xi8>"
    out = np.zeros(1 << 32, np.int8)
    execute(kernel_text("%out: memref<?xi8>", body), [out[:256]], grid=1, block=256)  # compiles the loops
    tracemalloc.start()
    result = execute(
        kernel_text("%out: memref<?xi8>", body), [out], grid=1 << 24, block=256, only_workgroups=[5, (1 << 24) - 1]
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (verdict(result), out[-1]) == ("clean", 1)
    assert peak < 16 << 20


@pytest.mark.parametrize(("skipped", "expected"), [("%head", "clean"), ("4", "out-of-bounds")])
def test_a_kernel_may_align_a_slice_by_its_address(skipped, expected):
    text = f"""define amdgpu_kernel void @peeled(ptr addrspace(1) %p) {{
      %address = ptrtoint ptr addrspace(1) %p to i64
      %minus = sub i64 0, %address
      %head = and i64 %minus, 15
      %body = getelementptr i8, ptr addrspace(1) %p, i64 {skipped}
      %x = load <2 x i64>, ptr addrspace(1) %body, align 16
      store i64 %head, ptr addrspace(1) %p, align 4
      ret void
    }}"""
    whole = np.zeros(64, np.uint8)
    start = -whole.ctypes.data % 16 + 4
    assert verdict(execute(text, [whole[start:]], "gfx942", block=1)) == expected
    assert whole[start] == 12
