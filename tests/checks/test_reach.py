"""A read in a race is a fault if its value reaches anything, and is otherwise not reported."""

from contextlib import nullcontext

import numpy as np
import pytest

import simgpu
from tests.amdgcn.kernels import compiled
from tests.checks.kernels import compact_outcome, verdict
from tests.llvm.support import launch

# Every wave loads the tile, and only the first stores it back, as in Triton's in-place kernels.
BODY = """%lane = and i32 %tid, 63
    %p = getelementptr i32, ptr addrspace(1) %tile, i32 %lane
    %x = load i32, ptr addrspace(1) %p
    %y = add i32 %x, 1
    %first = icmp ult i32 %tid, 64
    br i1 %first, label %owner, label %surplus
    owner:
    store i32 %y, ptr addrspace(1) %p
    br label %done
    surplus:
    %q = getelementptr i32, ptr addrspace(1) %out, i32 %lane
    {}
    done:"""


def run(surplus):
    parameters = "ptr addrspace(1) %tile, ptr addrspace(1) %out"
    return launch(parameters, BODY.format(surplus), *np.zeros((2, 64), np.int32), block=128)


def test_a_read_that_goes_nowhere_is_clean():
    assert run("br label %done").notes == []


@pytest.mark.parametrize(
    "surplus",
    [
        "store i32 %y, ptr addrspace(1) %q\nbr label %done",
        "%set = trunc i32 %x to i1\nbr i1 %set, label %seen, label %done\n"
        "seen:\nstore i32 1, ptr addrspace(1) %q\nbr label %done",
    ],
    ids=["stored", "decides a store"],
)
def test_one_that_may_have_an_effect_is_a_fault(surplus):
    with pytest.raises(simgpu.KernelFault, match="line 10: race"):
        run(surplus)


@pytest.mark.parametrize("barrier", [True, False])
def test_an_earlier_read_that_matters_counts_unless_a_barrier_follows_it(barrier):
    """As in a softmax in place: its first pass reads the row for a sum, and its second overwrites the row."""
    first_pass = f"""%at = and i32 %tid, 63
        %from = getelementptr i32, ptr addrspace(1) %tile, i32 %at
        %to = getelementptr i32, ptr addrspace(1) %out, i32 %tid
        %early = load i32, ptr addrspace(1) %from
        %tripled = mul i32 %early, 3
        store i32 %tripled, ptr addrspace(1) %to
        {"call void @llvm.amdgcn.s.barrier()" * barrier}
        """
    parameters, body = "ptr addrspace(1) %tile, ptr addrspace(1) %out", first_pass + BODY.format("br label %done")
    with nullcontext() if barrier else pytest.raises(simgpu.KernelFault, match="race"):
        assert launch(parameters, body, *np.zeros((2, 128), np.int32), block=128).notes == []


def test_a_read_may_decide_whether_a_loop_adds_up_an_array_for_nothing():
    surplus = """%set = trunc i32 %x to i1\nbr i1 %set, label %done, label %loop
        loop:
        %i = phi i32 [0, %surplus], [%next, %loop]
        %total = phi i32 [0, %surplus], [%sum, %loop]
        %element = getelementptr i32, ptr addrspace(1) %out, i32 %i
        %term = load i32, ptr addrspace(1) %element
        %sum = add i32 %total, %term
        %next = add i32 %i, 1
        %more = icmp ult i32 %next, 4
        br i1 %more, label %loop, label %done"""
    assert run(surplus).notes == []


def test_a_store_of_something_else_does_not_make_it_a_fault():
    assert run("store i32 %tid, ptr addrspace(1) %q\nbr label %done").notes == []


@pytest.mark.parametrize(("second", "harmless"), [(0, True), (1, False)])
def test_a_load_that_drops_what_another_workgroup_writes_is_clean(second, harmless):
    body = f"""%wg = call i32 @llvm.amdgcn.workgroup.id.x()
        %all = call ptr addrspace(7) @llvm.amdgcn.make.buffer.rsrc.p7.p1(ptr addrspace(1) %a, i16 0, i32 12, i32 159744)
        %p = getelementptr i32, ptr addrspace(7) %all, i32 %wg
        %pair = load <2 x i32>, ptr addrspace(7) %p, align 4
        %x = extractelement <2 x i32> %pair, i32 0
        %y = extractelement <2 x i32> %pair, i32 {second}
        %sum = add i32 %x, %y
        store i32 %sum, ptr addrspace(7) %p"""
    with nullcontext() if harmless else pytest.raises(simgpu.KernelFault, match="race"):
        assert launch("ptr addrspace(1) %a", body, np.int32([3, 4, 5]), grid=2).notes == []


CHOICE = """%big = icmp sgt i32 %x, 9; br i1 %big, label %one, label %other
    one:; br label %join; other:; br label %join; join:; %y = phi i32 [1, %one], [2, %other]"""
PROMISED = CHOICE.replace(
    "one:;", "one:; %m = call noundef i32 @llvm.smax.i32(i32 %x, i32 0); call void @llvm.assume(i1 true);"
)
VOTE = CHOICE.replace("[1,", "[%n,").replace(
    "one:;", "one:; %votes = call i64 @llvm.amdgcn.ballot.i64(i1 true); %n = trunc i64 %votes to i32;"
)
COUNT = """br label %before; before:; br label %loop; loop:; %i = phi i32 [0, %before], [%y, %loop]; %y = add i32 %i, 1
    %more = icmp slt i32 %y, %x; br i1 %more, label %loop, label %after; after:"""
SPILL = "%s = alloca i32, addrspace(5); store i32 %x, ptr addrspace(5) %s; %y = load i32, ptr addrspace(5) %s"
SWAP = "%y = call i32 @llvm.amdgcn.ds.bpermute(i32 4, i32 %x)"


@pytest.mark.parametrize("computation", [CHOICE, PROMISED, VOTE, COUNT, SPILL, SWAP, "%y = freeze i32 %x"])
@pytest.mark.parametrize(("rest", "expected"), [("", "clean"), ("store i32 %y, %b[%tid]", "race")])
def test_the_value_is_followed_through_branches_memory_and_lanes(computation, rest, expected):
    body = f"""%x = load i32, %a[%lane]; {computation}
        %first = icmp ult i32 %tid, 64; if %first {{; %z = add i32 %y, 100; store i32 %z, %a[%lane]; }}; {rest}"""
    assert verdict(compact_outcome(body, np.arange(64, dtype=np.int32) % 16 + 5, block=128)) == expected


@pytest.mark.parametrize(("branch", "expected"), [(CHOICE, "clean"), (VOTE, "race")])
def test_a_vote_passes_a_lanes_way_on_to_its_neighbours(branch, expected):
    """Only lane 0 of wave 1 reads in a race, and only lane 1 stores."""
    body = f"""%x = load i32, %a[%lane]; {branch}
        %first = icmp eq i32 %tid, 0; if %first {{; store i32 99, %a[0]; }}
        %neighbour = icmp eq i32 %tid, 65; if %neighbour {{; store i32 %y, %b[0]; }}"""
    assert verdict(compact_outcome(body, np.full(64, 20, np.int32), block=128)) == expected


@pytest.mark.parametrize(
    ("use", "expected"),
    [
        ("%y = extractelement <4 x i32> %v, i32 0", "clean"),
        ("%y = extractelement <4 x i32> %v, i32 1", "race"),  # it drops other elements, but not that one
        (
            "%w = bitcast <4 x i32> %v to <2 x i64>; %x = extractelement <2 x i64> %w, i32 0; %y = trunc i64 %x to i32",
            "clean",
        ),
        ("%x = extractelement <4 x i32> %v, i32 1; %at = and i32 %x, 1; %y = load i32, %flags[%at]", "race"),
    ],
)
def test_only_the_element_that_is_raced_counts(use, expected):
    body = f"""if %leads {{; if %wg1 {{; store i32 9, %a[1]; }}
        if %wg0 {{; %v = load <4 x i32>, %a[0], align 4; {use}; store i32 %y, %b[0]; }}; }}"""
    assert verdict(compact_outcome(body, grid=2)) == expected


def test_a_later_read_that_is_dropped_does_not_excuse_an_earlier_one():
    body = """%x = load i32, %a[%lane]; store i32 %x, %b[%tid]; %again = load i32, %a[%lane]
        %first = icmp ult i32 %tid, 64; if %first {; %y = add i32 %again, 1; store i32 %y, %a[%lane]; }"""
    assert verdict(compact_outcome(body, block=128)) == "race"


def test_two_races_that_reach_one_store_are_both_faults():
    body = """%far = xor i32 %tid, 64; %x = load i32, %a[%far]; %y = load i32, %flags[%far]; %z = add i32 %x, %y
        store i32 %z, %b[%tid]; store i32 1, %a[%tid]; store i32 2, %flags[%tid]"""
    outcome = compact_outcome(body, block=128)
    assert (len(outcome.findings), outcome.notes) == (2, [])


def test_waiting_on_a_plain_flag_is_a_race():
    body = """if %leads {; if %wg1 {; store i32 1, %flags[0]; }; if %wg0 {; br label %spin
        spin:; %x = load i32, %flags[0]; %set = icmp ne i32 %x, 0; br i1 %set, label %on, label %spin; on:; }; }"""
    assert verdict(compact_outcome(body, grid=2)) == "race"


@pytest.mark.parametrize(("target", "flags"), [("gfx942", 0x27000), ("gfx1100", 0x31027000)])
@pytest.mark.parametrize("stores", [32, 128])
def test_surplus_waves_of_machine_code_may_loop_on_what_they_read(target, flags, stores):
    """As in an in-place `fmod`, a loop that lanes leave one by one lies in a branch."""
    text = f"""define amdgpu_kernel void @k(ptr addrspace(1) %a) {{
      %tid = call i32 @llvm.amdgcn.workitem.id.x()
      %own = and i32 %tid, 31
      %at = getelementptr i32, ptr addrspace(1) %a, i32 %own
      %x = load i32, ptr addrspace(1) %at
      %big = icmp ugt i32 %x, 9
      br i1 %big, label %loop, label %done
    loop:
      %old = phi i32 [%x, %0], [%half, %loop]
      %half = lshr i32 %old, 1
      %more = icmp ugt i32 %half, 9
      br i1 %more, label %loop, label %done
    done:
      %y = phi i32 [%x, %0], [%half, %loop]
      %wanted = icmp ult i32 %tid, {stores}
      %bytes = shl i32 %own, 2
      %offset = select i1 %wanted, i32 %bytes, i32 -2147483648
      %all = call ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc.p8.p1(ptr addrspace(1) %a, i16 0, i64 128, i32 {flags})
      call void @llvm.amdgcn.raw.ptr.buffer.store.i32(i32 %y, ptr addrspace(8) %all, i32 %offset, i32 0, i32 0)
      ret void
    }}"""
    with nullcontext() if stores == 32 else pytest.raises(simgpu.KernelFault, match="race"):
        compiled(text, target).launch(np.arange(0, 96, 3, dtype=np.int32), grid=1, block=128)


# The first wave overwrites the tile that both have read. Only `stores` threads store what they then load from %b.
STEERED = """define amdgpu_kernel void @k(ptr addrspace(1) %a, ptr addrspace(1) %b, ptr addrspace(1) %out, i32 %n) {{
  %tid = call i32 @llvm.amdgcn.workitem.id.x()
  %own = and i32 %tid, 31
  %at = getelementptr i32, ptr addrspace(1) %a, i32 %own
  %x = load i32, ptr addrspace(1) %at
  %big = icmp ugt i32 %x, 9
  %t = call ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc.p8.p1(ptr addrspace(1) %b, i16 0, i64 {size}, i32 {bits})
  {load}
  %wanted = icmp ult i32 %tid, {stores}
  %place = shl i32 %tid, 2
  %offset = select i1 %wanted, i32 %place, i32 -2147483648
  %all = call ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc.p8.p1(ptr addrspace(1) %out, i16 0, i64 512, i32 {bits})
  call void @llvm.amdgcn.raw.ptr.buffer.store.i32(i32 %y, ptr addrspace(8) %all, i32 %offset, i32 0, i32 0)
  %first = icmp ult i32 %tid, 32
  br i1 %first, label %overwrite, label %end
overwrite:
  store i32 1, ptr addrspace(1) %at
  br label %end
end:
  ret void
}}"""
FROM_TABLE = "%y = call i32 @llvm.amdgcn.raw.ptr.buffer.load.i32(ptr addrspace(8) %t, i32 %byte, i32 0, i32 0)"
FROM_B = "%p = getelementptr i32, ptr addrspace(1) %b, i32 %index\n%y = load i32, ptr addrspace(1) %p"
IN_A_LOOP = """br i1 %big, label %loop, label %done
    loop:
    %i = phi i32 [0, %0], [%next, %loop]
    %total = phi i32 [0, %0], [%sum, %loop]
    %index = add i32 %i, {}
    %p = getelementptr i32, ptr addrspace(1) %b, i32 %index
    %term = load i32, ptr addrspace(1) %p
    %sum = add i32 %total, %term
    %next = add i32 %i, 1
    %more = icmp ult i32 %next, %n
    br i1 %more, label %loop, label %done
    done:
    %y = phi i32 [0, %0], [%sum, %loop]"""
UNBOUNDED = 0x7FFFFFFE
# Each with its descriptor's size, and whether another value of %x could make it stray.
LOADS = {
    "in a loop that it starts": (IN_A_LOOP.format("%own"), 0, False),
    "in such a loop, by its value": (IN_A_LOOP.format("%x"), 0, True),
    "by a few of its bits": (f"%index = and i32 %x, 127\n{FROM_B}", 0, False),
    "by one bit too many": (f"%index = and i32 %x, 255\n{FROM_B}", 0, True),
    "within a descriptor": (f"%byte = shl i32 %x, 2\n{FROM_TABLE}", 512, False),
    "within too large a descriptor": (f"%byte = shl i32 %x, 2\n{FROM_TABLE}", UNBOUNDED, True),
    "turned off by its offset": (
        f"%on = shl i32 %own, 2\n%byte = select i1 %big, i32 %on, i32 -2147483648\n{FROM_TABLE}",
        UNBOUNDED,
        False,
    ),
}


@pytest.mark.parametrize("form", ["IR", "gfx942", "gfx1100"])
@pytest.mark.parametrize(("load", "records", "may_stray"), LOADS.values(), ids=LOADS)
def test_a_value_that_steers_a_load_matters_if_its_result_does_or_it_may_stray(form, load, records, may_stray):
    for stores in (32, 128):
        flags = 0x31027000 if form == "gfx1100" else 0x27000
        text = STEERED.format(load=load, size=records, bits=flags, stores=stores)
        kernel = simgpu.parse(text, target="gfx942") if form == "IR" else compiled(text, form)
        arguments = np.arange(0, 96, 3, dtype=np.int32), np.arange(128, dtype=np.int32), np.zeros(128, np.int32), 3
        with pytest.raises(simgpu.KernelFault, match="race") if may_stray or stores > 32 else nullcontext():
            kernel.launch(*arguments, grid=1, block=128)


@pytest.mark.parametrize(
    ("index", "rest", "expected"),
    [("%lane", "", "clean"), ("%lane", "store i32 %y, %flags[%tid]", "race"), ("1000", "", "race")],
)
def test_a_mask_may_turn_on_a_load_that_matters_or_that_strays(index, rest, expected):
    body = f"""%x = load i32, %a[%lane]; %big = icmp sgt i32 %x, 9; %mask = bitcast i1 %big to <1 x i1>
        %v = call <1 x i32> @llvm.masked.load.v1i32.p1(%b[{index}], <1 x i1> %mask, <1 x i32> zeroinitializer)
        %y = extractelement <1 x i32> %v, i32 0
        %first = icmp ult i32 %tid, 64; if %first {{; %z = add i32 %y, 100; store i32 %z, %a[%lane]; }}; {rest}"""
    assert verdict(compact_outcome(body, block=128)) == expected


USED, DROPPED = "%x = load i32, {at}\nstore i32 %x, {to}", "%idle = load i32, {at}"


@pytest.mark.parametrize("reads", [(USED, DROPPED), (DROPPED, USED)], ids=["used first", "dropped first"])
@pytest.mark.parametrize("place", ["%tid", "%wg"], ids=["waves", "workgroups"])
def test_a_finding_names_the_read_that_matters(reads, place):
    at, to = "ptr addrspace(1) %at", "ptr addrspace(1) %to"
    text = f"""define amdgpu_kernel void @k(ptr addrspace(1) %a, ptr addrspace(1) %b) {{
        %tid = call i32 @llvm.amdgcn.workitem.id.x()
        %wg = call i32 @llvm.amdgcn.workgroup.id.x()
        %at = getelementptr i32, ptr addrspace(1) %a, i32 0
        %to = getelementptr i32, ptr addrspace(1) %b, i32 {place}
        {chr(10).join(reads).format(at=at, to=to)}
        %first = icmp eq i32 {place}, 0
        br i1 %first, label %overwrite, label %end
        overwrite:
        %y = add i32 %idle, 1
        store i32 %y, {at}
        br label %end
        end:
        ret void
    }}"""
    sizes = {"grid": 1, "block": 128} if place == "%tid" else {"grid": 2, "block": 1}
    with pytest.raises(simgpu.KernelFault) as fault:
        simgpu.parse(text, target="gfx942").launch(*np.zeros((2, 128), np.int32), **sizes)
    (finding,) = fault.value.findings
    assert [text.splitlines()[site.line - 1].split()[0] for site in finding.sites] == ["store", "%x"]


def test_a_write_that_races_only_with_a_harmless_read_is_not_accused_with_another():
    body = """%x = load i32, %a[0]; store i32 %x, %b[%tid]; %idle = load i32, %a[1]
        if %leads {; %y = add i32 %idle, 1; store i32 %y, %a[1]; store i32 %y, %a[0]; }"""
    (finding,) = compact_outcome(body, block=128).findings
    assert "[0]" in finding.message
