"""Stores of one value are harmless if they would be on any input, and a race if only these inputs make them equal."""

import numpy as np
import pytest

import simgpu
from tests.checks.kernels import compact_outcome, verdict
from tests.kernels import execute, kernel_text
from tests.support import ROOT

INPUTS = {
    "zeros": np.zeros(256, np.int32),
    "sevens": np.full(256, 7, np.int32),
    "period": np.arange(256, dtype=np.int32) % 64,
}


def test_zeros_do_not_hide_a_missing_barrier():
    kernel = simgpu.load(ROOT / "examples/missing_barrier.mlir")
    arguments = np.zeros((4, 128), np.float32), np.zeros(128, np.float32)
    with pytest.raises(simgpu.KernelFault) as caught:
        kernel.launch(*arguments)
    (finding,) = caught.value.findings
    assert (finding.kind, finding.line) == ("race", 15)
    assert "happen to be equal" in finding.advice and not any(each.any() for each in arguments)


@pytest.mark.parametrize("given", INPUTS.values(), ids=INPUTS)
@pytest.mark.parametrize("place", ["%b[%lane]", "@lds[%lane]"])
@pytest.mark.parametrize(("source", "expected"), [("%tid", "race"), ("%lane", "clean")])
def test_waves_that_store_to_one_place(given, place, source, expected):
    out = np.zeros(64, np.int32)
    body = f"%x = load i32, %a[{source}]; %y = mul i32 %x, 3; store i32 %y, {place}"
    assert verdict(compact_outcome(body, given, out, block=256)) == expected
    assert (out == 3 * given[:64] * ("%b" in place)).all()


@pytest.mark.parametrize(("source", "expected"), [("%wg", "race"), ("5", "clean")])
def test_workgroups_that_store_to_one_place(source, expected):
    body = f"if %leads {{; %x = load i32, %a[{source}]; store i32 %x, %b[0]; }}"
    assert verdict(compact_outcome(body, INPUTS["sevens"], grid=100)) == expected


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("%x = load i32, %a[%tid]; store i32 %x, %b[%half]", "race"),
        ("%x = load i32, %a[%half]; store i32 %x, %b[%half]", "clean"),
        ("%x = load i32, %a[%tid]; %o = load i32, %b[%half]; %y = add i32 %o, %x; store i32 %y, %b[%half]", "race"),
        ("%x = load i32, %a[%tid]; %o = load i32, %b[%x]; %y = add i32 %o, 1; store i32 %y, %b[%x]", "race"),
        ("%o = load i32, %b[0]; %y = add i32 %o, 1; store i32 %y, %b[0]", "race"),
        ("%o = load i32, %b[1]; %y = add i32 %o, 1; store i32 %y, %b[0]", "clean"),
        ("%x = load i32, %a[%tid]; store i32 %x, %b[%x]", "clean"),
        ("%x = load i32, %a[%tid]; %y = load i32, %flags[%x]; store i32 %y, %b[0]", "race"),
        ("%x = load float, %a[%tid]; %c = fcmp ogt float %x, 0.0; if %c {; store i32 1, %b[0]; }", "clean"),
        ("%x = load float, %a[%tid]; %c = fcmp ogt float %x, 0.0; if %c {; store float %x, %b[0]; }", "race"),
    ],
)
def test_lanes_that_store_to_one_place(body, expected):
    given, out = INPUTS["sevens"].view(np.uint32), np.zeros(256, np.uint32)
    assert verdict(compact_outcome(f"%half = lshr i32 %tid, 1; {body}", given, out)) == expected


@pytest.mark.parametrize(("value", "expected"), [("0", "race"), ("%own", "clean")])
def test_a_store_that_leaves_memory_as_it_was(value, expected):
    body = f"""%own = load i32, %a[%tid]; store i32 {value}, %a[%tid]
        %far = xor i32 %tid, 64; %x = load i32, %a[%far]; store i32 %x, %b[%tid]"""
    assert verdict(compact_outcome(body, block=128)) == expected


def test_a_scalar_of_zero_hides_nothing():
    body = """%n = arith.index_cast %wg : index to i32  %x = arith.uitofp %n : i32 to f32
        %y = arith.mulf %x, %scale : f32  memref.store %y, %out[%tid] : memref<64xf32>"""
    text = kernel_text("%out: memref<64xf32>, %scale: f32", body)
    assert verdict(execute(text, [np.zeros(64, np.float32), 0.0], grid=2, block=64)) == "race"


@pytest.mark.parametrize("scale", [1, 1e-9])
@pytest.mark.parametrize(("others", "expected"), [((1, 2, 3), "note"), ((1, 2), "race")], ids=["whole", "partial"])
def test_lanes_that_sum_in_orders_of_their_own(others, expected, scale):
    body = "%x = load float, %a[%tid]; %bits = bitcast float %x to i32; %s0 = fadd float %x, 0.0"
    for n in others:
        body += f"""; %from{n} = xor i32 %tid, {n}; %at{n} = shl i32 %from{n}, 2
            %got{n} = call i32 @llvm.amdgcn.ds.bpermute(i32 %at{n}, i32 %bits); %y{n} = bitcast i32 %got{n} to float
            %s{n} = fadd float %s{n - 1}, %y{n}"""
    body += f"; %quad = lshr i32 %tid, 2; store float %s{n}, %b[%quad]"
    given = (np.random.default_rng(0).normal(size=64) * scale).astype(np.float32)
    assert verdict(compact_outcome(body, given, np.zeros(16, np.float32))) == expected


@pytest.mark.parametrize(("source", "expected"), [("%tid", "race"), ("%lane", "clean")])
def test_large_arrays_are_varied_too_and_left_as_they_are(source, expected):
    given, out = np.full((2, 1 << 20), 7, np.int32)
    body = f"""%from = mul i32 {source}, 5000; %to = mul i32 %lane, 5000
        %x = load i32, %a[%from]; store i32 %x, %b[%to]"""
    assert verdict(compact_outcome(body, given, out, block=128)) == expected
    assert (given == 7).all() and (out == 7).all()
