"""Locks, flags and grid barriers: what a release and an acquire order, and what they do not."""

import numpy as np
import pytest

from tests.checks.kernels import compact_outcome, verdict

AGENT, WORKGROUP = 'syncscope("agent")', 'syncscope("workgroup")'
TAKE = "%x = load i32, %a[0]; store i32 %x, %b[%tid]"


def spin(poll, until="ne i32 %seen, 0"):
    return f"br label %spin; spin:; %seen = {poll}; %done = icmp {until}; br i1 %done, label %on, label %spin; on:"


def signal(ordering=f"{AGENT} release", flag="%flags[0]"):
    return f"store atomic i32 1, {flag} {ordering}, align 4"


def wait(ordering=f"{AGENT} acquire", flag="%flags[0]"):
    return spin(f"load atomic i32, {flag} {ordering}, align 4")


def flag_outcome(send, receive, take=TAKE, **settings):
    """Workgroup 1 sends, so that workgroup 0 really has to wait."""
    body = f"if %leads {{; if %wg1 {{; store i32 42, %a[0]; {send}; }}; if %wg0 {{; {receive}; {take}; }}; }}"
    return compact_outcome(body, grid=2, **settings)


def assert_says(outcome, advice):
    assert not outcome.notes
    assert [(each.kind, advice in each.advice) for each in outcome.findings] == ([("race", True)] if advice else [])


RELAXED = f"{AGENT} monotonic"
UNRELATED = f"%other = atomicrmw add %flags[1], i32 1 {AGENT} acq_rel"


@pytest.mark.parametrize("target", ["gfx942", "gfx1100"])
@pytest.mark.parametrize(
    ("send", "receive", "advice"),
    [
        (signal(), wait(), ""),
        (f"fence {AGENT} release; {signal(RELAXED)}", f"{wait(RELAXED)}; fence {AGENT} acquire", ""),
        (signal(), f"{wait(RELAXED)}; %again = load atomic i32, %flags[0] {AGENT} acquire, align 4", ""),
        (
            "fence seq_cst; store volatile i32 1, %flags[0]",
            f"{spin('load volatile i32, %flags[0]')}; fence seq_cst",
            "",
        ),
        ("store volatile i32 1, %flags[0]", f"{spin('load volatile i32, %flags[0]')}; fence seq_cst", "no release"),
        (signal(), wait(RELAXED), "no acquire"),
        (signal(), f"fence {AGENT} acquire; {wait(RELAXED)}", "no acquire"),
        (signal(), f"{wait(RELAXED)}; fence {WORKGROUP} acquire", "no acquire of agent scope"),
        (signal(), f"{wait(RELAXED)}; {UNRELATED}", "no acquire"),
        (signal(RELAXED), wait(), "no release"),
        (f"{signal(RELAXED)}; fence {AGENT} release", wait(), "no release"),
        (f"{UNRELATED}; {signal(RELAXED)}", wait(), "no release"),
        (f"fence {WORKGROUP} release; {signal(RELAXED)}", wait(), "no release of agent scope"),
        (signal(f"{WORKGROUP} release"), wait(), "has only workgroup scope"),
        (signal(), wait(f"{WORKGROUP} acquire"), "has only workgroup scope"),
    ],
)
def test_a_flag_between_workgroups(send, receive, advice, target):
    assert_says(flag_outcome(send, receive, target=target), advice)


@pytest.mark.parametrize(
    ("target", "policy", "advice"),
    [
        ("gfx90a", 1, ""),
        ("gfx942", 1, "no acquire"),
        ("gfx942", 17, ""),
        ("gfx1201", 8, "no acquire"),
        ("gfx1201", 16, ""),
    ],
)
def test_a_load_that_goes_past_the_caches_needs_no_acquire(target, policy, advice):
    take = f"""%r = call ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc.p8.p1(G %a, i16 0, i32 4, i32 822243328)
        %x = call i32 @llvm.amdgcn.raw.ptr.buffer.load.i32(ptr addrspace(8) %r, i32 0, i32 0, i32 {policy})
        store i32 %x, %b[0]"""
    assert_says(flag_outcome(signal(), wait(RELAXED), take, target=target), advice)


@pytest.mark.parametrize(("release", "acquire", "advice"), [
    ("release", "acquire", ""), ("release", "monotonic", "no acquire"), ("monotonic", "acquire", "no release")
])  # fmt: skip
def test_a_flag_between_waves(release, acquire, advice):
    body = f"""%sends = icmp eq i32 %tid, 64; store i32 0, @lds[%tid]; barrier
        if %sends {{; store i32 42, @lds[1]; {signal(f"{WORKGROUP} {release}", "@lds[0]")}; }}
        if %leads {{; {wait(f"{WORKGROUP} {acquire}", "@lds[0]")}; %x = load i32, @lds[1]; store i32 %x, %b[0]; }}"""
    assert_says(compact_outcome(body, block=128), advice)


@pytest.mark.parametrize(("middle", "advice"), [
    (f"%was = atomicrmw add %flags[0], i32 1 {RELAXED}", ""),
    (f"store atomic i32 2, %flags[0] {RELAXED}, align 4", "no release"),
])  # fmt: skip
def test_an_update_goes_on_with_a_release_sequence_and_a_store_ends_it(middle, advice):
    last = spin(f"load atomic i32, %flags[0] {AGENT} acquire, align 4", "eq i32 %seen, 2")
    for name in ("spin", "seen", "done", "on"):
        last = last.replace(f"%{name}", f"%{name}2").replace(f"{name}:", f"{name}2:")
    body = f"""%wg2 = icmp eq i32 %wg, 2; if %leads {{; if %wg2 {{; store i32 42, %a[0]; {signal()}; }}
        if %wg1 {{; {wait(RELAXED)}; {middle}; }}; if %wg0 {{; {last}; {TAKE}; }}; }}"""
    assert_says(compact_outcome(body, grid=3), advice)


@pytest.mark.parametrize(
    ("target", "before", "after", "expected", "advice"),
    [
        ("gfx1100", "barrier", "barrier", "clean", ""),
        ("gfx1100", "barrier", "lds barrier", "race", "another wave acquires"),
        ("gfx1100", "lds barrier", "barrier", "race", "another wave releases"),
        ("gfx942", "barrier", "lds barrier", "clean", ""),
        ("gfx942", "lds barrier", "barrier", "note", "another wave releases"),
        ("gfx942", "barrier", "", "race", "no release"),
        ("gfx942", "", "barrier", "race", "no release"),
    ],
)
def test_one_wave_releases_and_acquires_for_its_workgroup(target, before, after, expected, advice):
    body = f"""%v = add i32 %tid, 1
        if %wg1 {{; store i32 %v, %a[%tid]; {before}; if %leads {{; {signal()}; }}; }}
        if %wg0 {{; if %leads {{; {wait()}; }}; {after}; %x = load i32, %a[%tid]; store i32 %x, %b[%tid]; }}"""
    outcome = compact_outcome(body, target=target, grid=2, block=128)
    assert verdict(outcome) == expected
    assert all(advice in each.advice for each in outcome.findings + outcome.notes)


@pytest.mark.parametrize(("locking", "unlocking", "advice"), [
    ("acquire", "release", ""), ("monotonic", "release", "no acquire"), ("acquire", "monotonic", "no release")
])  # fmt: skip
def test_a_lock(locking, unlocking, advice):
    body = f"""if %leads {{; br label %spin; spin:; %try = cmpxchg %flags[0], i32 0, i32 1 {AGENT} {locking} monotonic
        %got = extractvalue {{i32, i1}} %try, 1; br i1 %got, label %held, label %rest
        held:; %x = load i32, %a[0]; %y = add i32 %x, 1; store i32 %y, %a[0]
        store atomic i32 0, %flags[0] {AGENT} {unlocking}, align 4; br label %rest
        rest:; br i1 %got, label %out, label %spin; out:; }}"""
    total = np.zeros(1, np.int32)
    assert_says(compact_outcome(body, total, grid=20, block=512), advice)  # more than a batch
    assert total == 20


@pytest.mark.parametrize(
    ("fence", "read", "advice"),
    [
        ("fence seq_cst", "load volatile", ""),
        ("fence seq_cst", "fence seq_cst; %all = load", ""),
        ("fence seq_cst", "load", "no acquire"),
        ("", "load volatile", "no release"),
    ],
)
def test_the_last_workgroup_sums_and_resets_the_counter(fence, read, advice):
    grid, read = 300, read if "%all" in read else f"%all = {read}"  # more workgroups than a clock's chunk holds
    body = f"""if %leads {{; %v = add i32 %wg, 1; store i32 %v, %a[%wg]; {fence}
        %ticket = atomicrmw add %flags[0], i32 1 {RELAXED}; store i32 %ticket, @lds[0]; }}; barrier
        %n = load i32, @lds[0]; %last = icmp eq i32 %n, {grid - 1}
        if %last {{; {read} <{grid} x i32>, %a[0], align 4; if %leads {{
        %sum = call i32 @llvm.vector.reduce.add.v{grid}i32(<{grid} x i32> %all); store i32 %sum, %b[0]
        store i32 0, %flags[0]; }}; }}"""
    parts, total = np.zeros(grid, np.int32), np.zeros(1, np.int32)
    assert_says(compact_outcome(body, parts, total, grid=grid, block=128), advice)
    assert total == parts.sum()


@pytest.mark.parametrize(("needed", "expected"), [(40, "clean"), (1, "race")])
def test_a_grid_barrier(needed, expected):
    arrive = f"%was = atomicrmw add %flags[0], i32 1 {AGENT} release"
    poll = spin(f"atomicrmw add %flags[0], i32 0 {AGENT} acquire", f"uge i32 %seen, {needed}")
    body = f"""if %leads {{; %v = add i32 %wg, 1; store i32 %v, %a[%wg]; }}; barrier; if %leads {{; {arrive}; {poll}; }}
        barrier; %x = load i32, %a[%lane]; %mine = icmp eq i32 %tid, 39; if %mine {{; store i32 %x, %b[%wg]; }}"""
    assert verdict(compact_outcome(body, grid=40, block=1024)) == expected


@pytest.mark.parametrize("counter", ["%flags[%tid]", "%flags[0]"])
def test_an_atomic_whose_result_decides_nothing_orders_nothing(counter):
    """On one counter the second wave does come after the first, but only by luck."""
    body = f"""store i32 %tid, @lds[%tid]; %old = atomicrmw add {counter}, i32 1 {AGENT} acq_rel
        store i32 %old, %a[%tid]; %x = load i32, @lds[%lane]; store i32 %x, %b[%tid]"""
    assert_says(compact_outcome(body, block=128), "no barrier lies between")


def test_an_atomic_load_and_a_plain_one_are_at_peace_beside_an_atomic_update():
    body = f"""%x = load atomic i32, %a[0] {RELAXED}, align 4; %y = load i32, %a[0]
        %z = atomicrmw add %a[1], i32 %y {RELAXED}"""
    assert verdict(compact_outcome(body, grid=2, block=128)) == "clean"


@pytest.mark.parametrize("target", ["gfx942", "gfx1100"])
@pytest.mark.parametrize(("before", "advice"), [
    (f"fence {AGENT} release; barrier", ""),
    (f"fence {AGENT} release; lds barrier; barrier", ""),
    (f"fence {AGENT} release", "no release"),
    (f"barrier; fence {AGENT} release", ""),
    (f"fence {WORKGROUP} release; barrier", "no release"),
    (f"if %leads {{; fence {AGENT} release; }}; barrier", "no release"),
])  # fmt: skip
def test_every_wave_releases_and_one_sets_the_flag_after_a_barrier(before, advice, target):
    body = f"""%v = add i32 %tid, 1
        if %wg1 {{; store i32 %v, %a[%tid]; {before}; if %leads {{; {signal(RELAXED)}; }}; }}
        if %wg0 {{; if %leads {{; {wait()}; }}; barrier; %x = load i32, %a[%tid]; store i32 %x, %b[%tid]; }}"""
    assert_says(compact_outcome(body, target=target, grid=2, block=128), advice)


@pytest.mark.parametrize(("also", "expected"), [
    ("", "clean"), ("%y = load i32, %a[0]; store i32 %y, %b[%wg]", "race"), ("if %wg1 {; store i32 9, %a[0]; }", "race")
])  # fmt: skip
def test_a_plain_load_may_give_a_compare_and_swap_its_first_guess(also, expected):
    body = f"""if %leads {{; br label %first; first:; %guess = load float, %a[0]; br label %try
        try:; %old = phi float [%guess, %first], [%found, %try]; %new = fadd float %old, 1.0
        %from = bitcast float %old to i32; %to = bitcast float %new to i32
        %swap = cmpxchg %a[0], i32 %from, i32 %to {RELAXED} monotonic; %bits = extractvalue {{i32, i1}} %swap, 0
        %found = bitcast i32 %bits to float; %won = extractvalue {{i32, i1}} %swap, 1
        br i1 %won, label %out, label %try; out:; {also}; }}"""
    total = np.zeros(1, np.uint32)
    assert verdict(compact_outcome(body, total, grid=4)) == expected
    assert also or total.view(np.float32) == 4


@pytest.mark.parametrize("poll", ["load volatile i32, %flags[1]", f"atomicrmw add %flags[1], i32 0 {RELAXED}"])
@pytest.mark.parametrize(("fence", "advice"), [("fence seq_cst", ""), ("", "no acquire")])
def test_a_grid_barrier_that_reads_its_generation_before_it_arrives(poll, fence, advice):
    body = f"""if %leads {{; %v = add i32 %wg, 1; store i32 %v, %a[%wg]; %generation = load volatile i32, %flags[1]
        fence seq_cst; %before = atomicrmw add %flags[0], i32 1 {RELAXED}; %last = icmp eq i32 %before, 1
        if %last {{; fence seq_cst; %was = atomicrmw add %flags[1], i32 1 {RELAXED}; }}
        {spin(poll, "ne i32 %seen, %generation")}; {fence}
        %other = xor i32 %wg, 1; %x = load i32, %a[%other]; store i32 %x, %b[%wg]; }}"""
    assert_says(compact_outcome(body, grid=2), advice)


@pytest.mark.parametrize(("ticket", "expected"), [(0, "race"), (1, "race"), (2, "race"), (3, "clean")])
def test_only_the_last_workgroup_may_reset_a_counter(ticket, expected):
    body = f"""if %leads {{; %ticket = atomicrmw add %flags[0], i32 1 {RELAXED}; %resets = icmp eq i32 %ticket, {ticket}
        if %resets {{; store i32 0, %flags[0]; }}; }}"""
    assert verdict(compact_outcome(body, grid=4)) == expected


def through(name, operation, policy):
    """A buffer instruction on element %tid of %a."""
    descriptor = (
        f"%{name} = call ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc.p8.p1(G %a, i16 0, i32 1024, i32 822243328)"
    )
    return f"{descriptor}; {operation.format(f'ptr addrspace(8) %{name}, i32 %byte, i32 0, i32 {policy}')}"


def stream_k(store_policy, load_policy, between):
    """As Triton compiles `.wt` stores, `debug_barrier`, a flag, and `.cv` loads."""
    send = through("to", "call void @llvm.amdgcn.raw.ptr.buffer.store.i32(i32 %v, {})", store_policy)
    send = "store volatile i32 %v, %a[%tid]" if store_policy is None else send
    take = through("from", "%x = call i32 @llvm.amdgcn.raw.ptr.buffer.load.i32({})", load_policy)
    return f"""%v = add i32 %tid, 1; %byte = shl i32 %tid, 2
        if %wg1 {{; {send}; {between}; if %leads {{; store volatile i32 1, %flags[0]; }}; }}
        if %wg0 {{; {spin("load volatile i32, %flags[0]")}; {take}; store i32 %x, %b[%tid]; }}"""


WAIT_FOR_MEMORY = "call void @llvm.amdgcn.s.waitcnt(i32 3952)"


@pytest.mark.parametrize(
    ("target", "store_policy", "load_policy", "between", "advice"),
    [
        ("gfx942", 17, 17, f"{WAIT_FOR_MEMORY}; barrier", ""),
        ("gfx942", None, 17, "barrier", ""),  # LLVM waits after a volatile store
        ("gfx942", 17, 17, "barrier", "may still be under way"),
        ("gfx942", 17, 17, f"barrier; {WAIT_FOR_MEMORY}", "may still be under way"),
        ("gfx942", 17, 17, WAIT_FOR_MEMORY, "may still be under way"),
        ("gfx942", 0, 17, f"{WAIT_FOR_MEMORY}; barrier", "no release"),
        ("gfx942", 17, 0, f"{WAIT_FOR_MEMORY}; barrier", "no acquire"),
        ("gfx1100", 7, 7, "barrier", ""),
        ("gfx1201", 24, 27, "barrier", ""),
        ("gfx1201", 24, 27, "lds barrier", "may still be under way"),
    ],
)
def test_a_write_that_goes_past_the_caches_needs_a_wait_and_no_release(
    target, store_policy, load_policy, between, advice
):
    assert_says(compact_outcome(stream_k(store_policy, load_policy, between), target=target, grid=2, block=128), advice)


@pytest.mark.parametrize(("place", "expected"), [("%wg", "clean"), ("0", "race")])
def test_volatile_data_beside_a_flag_is_no_flag(place, expected):
    body = f"""%at = add i32 {place}, 8; if %leads {{; store volatile i32 %wg, %flags[%at]
        if %wg1 {{; store volatile i32 1, %flags[0]; }}; if %wg0 {{; {spin("load volatile i32, %flags[0]")}; }}; }}"""
    assert verdict(compact_outcome(body, grid=2)) == expected


def locked(name, inside="", lock="%flags[0]"):
    return f"""br label %{name}; {name}:; %{name}.was = atomicrmw xchg {lock}, i32 1 {AGENT} acquire
        %{name}.got = icmp eq i32 %{name}.was, 0; br i1 %{name}.got, label %{name}.in, label %{name}
        {name}.in:; {inside}; store atomic i32 0, {lock} {AGENT} release, align 4"""


ROLES = {
    "workgroups": ("%one = and i1 %leads, %wg0; %two = and i1 %leads, %wg1", {"grid": 2}),
    "waves": ("%one = icmp eq i32 %tid, 0; %two = icmp eq i32 %tid, 64", {"block": 128}),
}
WRITE = "store i32 42, %a[0]"


@pytest.mark.parametrize(("roles", "sizes"), ROLES.values(), ids=ROLES)
@pytest.mark.parametrize(
    ("body", "advice"),
    [
        (f"if %one {{; {WRITE}; {locked('p')}; }}; if %two {{; {locked('q')}; {TAKE}; }}", "another order"),
        (f"if %two {{; {WRITE}; {locked('p')}; }}; if %one {{; {locked('q')}; {TAKE}; }}", "another order"),
        (
            f"if %one {{; {WRITE}; }}; %any = or i1 %one, %two; if %any {{; {locked('p')}; }}; if %two {{; {TAKE}; }}",
            "another order",
        ),
        (f"if %one {{; {locked('p', WRITE)}; }}; if %two {{; {locked('q', TAKE)}; }}", ""),
    ],
    ids=["first", "second", "one line", "inside"],
)
def test_a_lock_does_not_order_what_lies_outside_it_by_luck(body, advice, roles, sizes):
    assert_says(compact_outcome(f"{roles}; {body}", **sizes), advice)


def test_the_last_to_arrive_need_not_be_the_last_workgroup():
    body = f"""if %leads {{; store i32 %wg, %a[%wg]; %ticket = atomicrmw add %flags[0], i32 1 {AGENT} acq_rel
        %is_last = icmp eq i32 WHO, 3; %steers = icmp ult i32 %ticket, 4; %sums = and i1 %is_last, %steers
        if %sums {{; %x = load i32, %a[1]; store i32 %x, %b[0]; }}; }}"""
    assert_says(compact_outcome(body.replace("WHO", "%ticket"), grid=4), "")
    assert_says(compact_outcome(body.replace("WHO", "%wg"), grid=4), "another order")


def test_a_deadlock_that_only_the_other_order_has():
    """The reader keeps the lock while it waits for the writer, who needs it."""
    body = f"""{ROLES["workgroups"][0]}; if %one {{; {locked("p", f"{WRITE}; {signal(flag='%flags[1]')}")}; }}
        if %two {{; {locked("q", f"{wait(flag='%flags[1]')}; {TAKE}")}; }}"""
    findings = compact_outcome(body, grid=2).findings
    assert {(each.kind, "another order" in each.advice) for each in findings} == {("deadlock", True)}


def test_another_order_may_share_what_the_first_did_not():
    """Workgroup 1 stores where workgroup 0 does only if it draws the first ticket."""
    draw = "%ticket = load i32, %a[9]; %next = add i32 %ticket, 1; store i32 %next, %a[9]"
    body = f"if %leads {{; {locked('p', draw)}; %at = and i32 %ticket, %wg; store i32 %wg, %a[%at]; }}"
    assert_says(compact_outcome(body, grid=2), "another order")


def test_a_lock_hands_on_what_hundreds_of_workgroups_have_written():
    """That takes more than one chunk of a `LaunchClock`."""
    add = "%old = load i32, %a[0]; %new = add i32 %old, 1; store i32 %new, %a[0]"
    assert_says(compact_outcome(f"if %leads {{; {locked('p', add)}; }}", grid=300), "")


@pytest.mark.parametrize("lane", [0, 17, 63])
def test_one_dword_with_another_value_races_among_many_that_agree(lane):
    body = f"""%odd = icmp eq i32 %tid, {lane}; %v = select i1 %odd, i32 %wg, i32 7; store i32 %v, %a[%tid]"""
    (finding,) = compact_outcome(body, grid=2).findings
    assert (finding.count, f"[{lane}]" in finding.message) == (1, True)
