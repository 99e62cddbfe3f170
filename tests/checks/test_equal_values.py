"""Stores of one value are harmless if they would be on any input, and a race if only these inputs make them equal."""

import numpy as np
import pytest

import simgpu
from simgpu.checks.races.rerun import Rerun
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


@pytest.mark.parametrize("fill", [1, 7])
@pytest.mark.parametrize("threads", [{"block": 64}, {"block": 128}, {"block": 1, "grid": 2}], ids=str)
@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("%c = icmp sgt i32 %x, 0; if %c {; store i32 %x, %b[0]; }", "race"),
        ("%c = icmp sgt i32 %x, 0; if %c {; store i32 5, %b[0]; }", "clean"),
        ("%c = icmp eq i32 %x, 7; if %c {; store i32 %x, %b[0]; }", "clean"),
        ("%at = lshr i32 %x, 4; store i32 %x, %b[%at]", "race"),
        ("%y = mul i32 %x, 3; store i32 %y, %b[%x]", "clean"),
    ],
)
def test_integers_that_steer_hide_nothing(body, expected, threads, fill):
    body = f"%who = add i32 %tid, %wg; %x = load i32, %a[%who]; {body}"
    assert verdict(compact_outcome(body, np.full(256, fill, np.int32), **threads)) == expected


def test_a_permutation_is_not_blamed_for_what_other_indices_would_do():
    body = "%x = load i32, %a[%wg]; %y = add i32 %x, %wg; store i32 %y, %b[%x]"
    assert verdict(compact_outcome(body, np.arange(32, dtype=np.int32), grid=32, block=128)) == "clean"


def test_booleans_stay_booleans():
    body = """%at = getelementptr i8, G %a, i32 %tid; %x = load i8, G %at; %c = icmp ne i8 %x, 0
        if %c {; store i8 %x, G %b; }"""
    assert verdict(compact_outcome(body, np.ones(64, bool), np.zeros(1, bool))) == "clean"
    assert verdict(compact_outcome(body, np.ones(64, np.int8), np.zeros(1, np.int8))) == "race"


def test_a_trial_ends_although_other_integers_make_a_list_endless():
    body = """br label %top; top:; br label %walk; walk:; %at = phi i32 [0, %top], [%next, %walk]
        %sum = phi i32 [0, %top], [%more, %walk]; %next = load i32, %a[%at]; %more = add i32 %sum, %next
        %ends = icmp eq i32 %next, 40; br i1 %ends, label %out, label %walk; out:; store i32 %more, %b[0]"""
    assert verdict(compact_outcome(body, np.arange(1, 257, dtype=np.int32), block=128)) == "clean"


def test_an_integer_scalar_of_zero_hides_nothing():
    body = """%n = arith.index_cast %wg : index to i32  %y = arith.muli %n, %k : i32
        memref.store %y, %out[%tid] : memref<64xi32>"""
    text = kernel_text("%out: memref<64xi32>, %k: i32", body)
    assert verdict(execute(text, [np.zeros(64, np.int32), 0], grid=2, block=64)) == "race"


@pytest.mark.parametrize(
    "source",
    [
        "%odd = icmp eq i32 %wg, 50; %from = select i1 %odd, i32 %tid, i32 %lane",
        "%k = load i32, %flags[%wg]; %far = mul i32 %k, %tid; %from = or i32 %far, %lane",
    ],
)
def test_one_workgroup_among_many_hides_nothing(source):
    body = (
        f"{source}; %x = load float, %a[%from]; %to = shl i32 %wg, 6; %at = add i32 %to, %lane; store float %x, %b[%at]"
    )
    arrays = np.zeros(256, np.float32), np.zeros(6400, np.float32), np.int32(np.arange(100) == 50)
    assert verdict(compact_outcome(body, *arrays, grid=100, block=128)) == "race"


@pytest.mark.parametrize(("operation", "tried"), [("add i32 %to, %lane", 16), ("xor i32 %to, %lane", 100)])
def test_a_few_workgroups_stand_for_all_only_if_they_are_alike(operation, tried, monkeypatch):
    sizes, run = [], Rerun.__call__
    monkeypatch.setattr(Rerun, "__call__", lambda self, *rest: sizes.append(len(self.workgroups)) or run(self, *rest))
    body = f"%to = shl i32 %wg, 6; %at = {operation}; %x = load float, %a[%at]; store float %x, @lds[%lane]"
    assert verdict(compact_outcome(body, np.zeros(6400, np.float32), grid=100, block=128)) == "clean"
    assert sizes == [tried]
