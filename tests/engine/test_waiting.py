"""Waves and workgroups that wait for each other. What is ordered by such waiting is the race check's concern."""

import re

import numpy as np
import pytest

import simgpu
from tests.kernels import execute
from tests.llvm.support import kernel_text

GLOBAL, LDS = "ptr addrspace(1)", "ptr addrspace(3)"
BARRIER = (
    'fence syncscope("workgroup") release  call void @llvm.amdgcn.s.barrier()  fence syncscope("workgroup") acquire'
)
IDS = """%wg = call i32 @llvm.amdgcn.workgroup.id.x()  %wave = lshr i32 %tid, 6  %lane = and i32 %tid, 63
    %leads = icmp eq i32 %tid, 0  %leads_wave = icmp eq i32 %lane, 0"""
POLLS = {
    "atomic load": "load atomic i32, {} acquire, align 4",
    "volatile load": "load volatile i32, {}",
    "add of zero": "atomicrmw add {}, i32 0 acquire",
}


def text_of(body):
    """Two spaces, or a label's colon, end a line."""
    lines = re.sub(r"\s\s+|(?<=:) ", "\n", f"{IDS}  {body}")
    return kernel_text(f"{GLOBAL} %flags, {GLOBAL} %out", lines, "@lds = addrspace(3) global [64 x i32] undef")


def run(body, grid=1, block=64, target="gfx942", **settings):
    flags, out = np.zeros(grid + 16, np.int32), np.zeros(grid + 16, np.int32)
    outcome = execute(
        text_of(body), [flags, out], target, grid=grid, block=block, **{"check": False, "threads": 1} | settings
    )
    return out, outcome.findings


def result(body, **settings):
    out, findings = run(body, **settings)
    assert not findings
    return out


def at(name, index, base="%flags", space=GLOBAL):
    return f"%{name} = getelementptr i32, {space} {base}, i32 {index}"


def spin(poll, until="ne i32 %seen, 0", inside=""):
    """It counts its trips in %tries, which steers nothing."""
    return f"""br label %before  before: br label %spin
        spin: %tries = phi i32 [0, %before], [%more, %again]  %seen = {poll}
        %done = icmp {until}  %more = add i32 %tries, 1  {inside}  br label %again
        again: br i1 %done, label %after, label %spin  after:"""


def only(condition, body, name="only"):
    return f"br i1 {condition}, label %{name}, label %{name}.end  {name}: {body}  br label %{name}.end  {name}.end:"


def relay(step, last, poll=POLLS["atomic load"], wait=spin, **options):
    """Each workgroup but `last` waits for the one `step` away, and then publishes one more than that did."""
    publish = "store volatile" if "volatile" in poll else "store atomic"
    ending = "" if "volatile" in poll else " release, align 4"
    return f"""%other = add i32 %wg, {step}  {at("theirs", "%other")}  {at("ours", "%wg")}  {at("to", "%wg", "%out")}
        %waits = icmp ne i32 %wg, {last}  br i1 %waits, label %wait, label %publish
        wait: {wait(poll.format(f"{GLOBAL} %theirs"), **options)}  br label %publish
        publish: %got = phi i32 [0, %0], [%seen, %after]  %sum = add i32 %got, 1
        {only("%leads", f"store i32 %sum, {GLOBAL} %to  {publish} i32 %sum, {GLOBAL} %ours{ending}")}"""


def through_lds(poll):
    """As Triton does it: one thread asks, and tells the others between two barriers."""
    ask = only("%leads", f"%own = {poll}  store i32 %own, {LDS} @lds", "ask")
    return f"""br label %spin  spin: {ask}  {BARRIER}  %seen = load i32, {LDS} @lds  {BARRIER}
        %done = icmp ne i32 %seen, 0  br i1 %done, label %after, label %spin  after:"""


@pytest.mark.parametrize("poll", POLLS.values(), ids=POLLS)
@pytest.mark.parametrize("wait", [spin, through_lds])
def test_workgroups_wait_for_earlier_and_for_later_ones(poll, wait):
    grid = 70  # more than a batch
    assert result(relay(-1, 0, poll, wait), grid=grid, block=512)[:grid].tolist() == list(range(1, grid + 1))
    assert result(relay(1, grid - 1, poll, wait), grid=grid, block=512)[:grid].tolist() == list(range(grid, 0, -1))


BACK_OFF = "%low = and i32 %tries, 3  %rests = icmp eq i32 %low, 0  " + only(
    "%rests", "call void @llvm.amdgcn.s.sleep(i32 1)", "rest"
)
HEARTBEAT = f"{at('beat', 40, '%out')}  %beats = atomicrmw add {GLOBAL} %beat, i32 1 monotonic"


@pytest.mark.parametrize("inside", [BACK_OFF, HEARTBEAT, BARRIER], ids=["back-off", "heartbeat", "barrier"])
def test_a_spin_may_do_other_things(inside):
    assert result(relay(1, 35, inside=inside), grid=36, block=256)[:36].tolist() == list(range(36, 0, -1))


def test_a_spin_with_a_time_out_is_answered_in_time():
    def patiently(poll):
        late = "%late = icmp ugt i32 %tries, 1000  %stop = or i1 %late, %done"
        return spin(poll, inside=late).replace("br i1 %done", "br i1 %stop")

    assert result(relay(1, 39, wait=patiently), grid=40, block=256)[0] == 40
    assert result(relay(1, -1, wait=patiently))[0] == 1  # nobody answers, and that is no deadlock


def test_a_spin_is_noticed_at_once():
    body = relay(1, 1).replace("after:", f"after: {at('count', 5, '%out')}  store i32 %more, {GLOBAL} %count")
    assert result(body, grid=2)[5] == 2


def test_a_wave_may_look_at_several_flags_in_turn():
    any_of = spin(f"load volatile i32, {GLOBAL} %flag").replace(
        "%seen =", f"%which = urem i32 %tries, 3  {at('flag', '%which')}  %seen ="
    )
    body = f"""%first = icmp eq i32 %wg, 0  {only("%first", f"{any_of}  store i32 %seen, {GLOBAL} %out")}
        %last = icmp eq i32 %wg, 39  {at("third", 2)}
        {only("%last", f"store volatile i32 7, {GLOBAL} %third", "set")}"""
    assert result(body, grid=40, block=1024)[0] == 7


def lock(name, space=GLOBAL, word="%flags", other="getelementptr (i32, ptr addrspace(3) @lds, i32 1)"):
    """How to take it, and how to give it back."""
    release = f"store atomic i32 0, {space} {word} release, align 4"
    if name == "ticket":
        serving = f"{space} {other if space == LDS else '%serving'}"
        draw = f"{at('serving', 1)}  %ticket = atomicrmw add {space} {word}, i32 1 monotonic"
        wait = spin(f"load atomic i32, {serving} acquire, align 4", "eq i32 %seen, %ticket")
        return f"{draw}  {wait}", f"%served = atomicrmw add {serving}, i32 1 release"
    if name == "compare-and-swap":
        poll = (
            f"%pair = cmpxchg {space} {word}, i32 0, i32 1 acquire monotonic  %seen = extractvalue {{i32, i1}} %pair, 0"
        )
        return spin("POLL", "eq i32 %seen, 0").replace("%seen = POLL", poll), release
    return spin(f"atomicrmw {name} {space} {word}, i32 1 acquire", "eq i32 %seen, 0"), release


LOCKS = ["compare-and-swap", "xchg", "add", "ticket"]
INCREMENT = f"%count = load i32, {GLOBAL} %to  %next = add i32 %count, 1  store i32 %next, {GLOBAL} %to"


@pytest.mark.parametrize("name", LOCKS)
def test_waves_of_many_workgroups_take_a_lock_in_turn(name):
    take, give = lock(name)
    body = f"{at('to', 0, '%out')}  " + only("%leads_wave", f"{take}  {INCREMENT}  {give}")
    assert result(body, grid=36, block=256)[0] == 36 * 4


@pytest.mark.parametrize("name", LOCKS)
def test_waves_take_a_lock_in_lds(name):
    take, give = lock(name, LDS, "@lds")
    body = f"store i64 0, {LDS} @lds  {BARRIER}  {at('to', '%wg', '%out')}  "
    body += only("%leads_wave", f"{take}  {INCREMENT}  {give}")
    assert result(body, grid=5, block=512)[:5].tolist() == [8] * 5


def test_lanes_of_one_wave_share_a_lock_if_they_give_it_back_within_the_loop():
    inside = only("%done", f"{INCREMENT}  store atomic i32 0, {GLOBAL} %flags release, align 4")
    body = (
        at("to", 0, "%out") + "  " + spin(f"atomicrmw xchg {GLOBAL} %flags, i32 1 acquire", "eq i32 %seen, 0", inside)
    )
    assert result(body, grid=2, block=100)[0] == 200


def test_waves_that_thwart_each_other_only_in_lockstep_are_not_deadlocked():
    body = f"""%second = xor i32 %wg, 1  {at("ours", "%wg")}  {at("theirs", "%second")}  br label %try
        try: store volatile i32 1, {GLOBAL} %ours  %busy = load volatile i32, {GLOBAL} %theirs
        %free = icmp eq i32 %busy, 0  br i1 %free, label %inside, label %retreat
        retreat: store volatile i32 0, {GLOBAL} %ours  br label %try
        inside: {at("to", 0, "%out")}  {INCREMENT}  store volatile i32 0, {GLOBAL} %ours"""
    assert result(body, grid=2, block=1)[0] == 2


def grid_barriers(grid, rounds=1):
    """After each, every workgroup adds up how many have arrived."""
    meet = f"%old = atomicrmw add {GLOBAL} %flags, i32 1 release  %wanted = mul i32 %round, {grid}  " + spin(
        f"load atomic i32, {GLOBAL} %flags acquire, align 4", "uge i32 %seen, %wanted"
    )
    return f"""{at("to", "%wg", "%out")}  br label %top
        top: %round = phi i32 [1, %0], [%following, %only.end]
        {only("%leads", f"{meet}  {INCREMENT}")}  {BARRIER}
        %following = add i32 %round, 1  %goes_on = icmp ult i32 %round, {rounds}
        br i1 %goes_on, label %top, label %end  end:"""


def test_a_grid_of_hundreds_meets_at_barriers():
    assert result(grid_barriers(608, rounds=3), grid=608, block=256)[:608].tolist() == [3] * 608


def test_a_grid_barrier_needs_the_whole_grid_to_be_resident():
    fits = 120 * 2  # an MI100 has 120 compute units, each of 40 waves
    assert result(grid_barriers(fits), grid=fits, block=1024, target="mi100")[:fits].all()
    _, (finding,) = run(grid_barriers(fits + 2), grid=fits + 2, block=1024, target="mi100")
    assert (finding.kind, finding.count) == ("deadlock", fits)
    assert "2 more workgroups cannot start, since mi100 holds at most 240" in finding.advice


def test_workgroups_that_end_make_room_for_others():
    body = relay(499, 499).replace("icmp ne i32 %wg, 499", "icmp eq i32 %wg, 0")
    assert result(body, grid=500, block=1024, target="rx7600", wave=64)[0] == 2


@pytest.mark.parametrize("wait", [spin, through_lds])
@pytest.mark.parametrize("poll", POLLS.values(), ids=POLLS)
@pytest.mark.parametrize("check", [False, True])
def test_a_deadlock_names_the_line_the_wave_and_the_element(wait, poll, check):
    body = relay(1, 0, poll, wait)  # the last waits for one that does not exist
    _, (finding,) = run(body, grid=40, block=256, check=check)
    line = next(number for number, line in enumerate(text_of(body).split("\n"), 1) if f"{GLOBAL} %theirs" in line)
    assert (finding.kind, finding.line) == ("deadlock", line)
    assert finding.message == "workgroup (1,0,0), wave 0 keeps waiting on arg0[2]"
    assert finding.count == 39 * (4 if wait is spin else 1)


@pytest.mark.parametrize("inside", [BACK_OFF, HEARTBEAT, BARRIER], ids=["back-off", "heartbeat", "barrier"])
def test_counting_does_not_hide_a_deadlock(inside):
    assert [finding.kind for finding in run(relay(1, 0, inside=inside), grid=30, block=128)[1]] == ["deadlock"]


@pytest.mark.parametrize("name", ["compare-and-swap", "xchg", "ticket"])
def test_lanes_that_spin_on_a_lock_of_their_own_wave_are_deadlocked(name):
    take, give = lock(name)
    with pytest.raises(simgpu.KernelFault, match="deadlock") as fault:
        simgpu.parse(text_of(f"{take}  {give}"), target="gfx942").launch(np.zeros(2, np.int32), None, grid=1, block=64)
    assert "lane 0 of the same wave cannot go on" in fault.value.findings[0].advice


@pytest.mark.parametrize("name", ["xchg", "add", "sub"])
def test_a_lock_that_is_never_given_back(name):
    _, (finding,) = run(only("%leads", lock(name)[0]), grid=3)
    assert (finding.message, finding.count) == ("workgroup (1,0,0), wave 0 keeps waiting on arg0[0]", 2)
    assert "same wave" not in finding.advice


@pytest.mark.parametrize("check", [False, True])
@pytest.mark.parametrize(
    "body",
    [
        through_lds(f"atomicrmw add {GLOBAL} %flags, i32 2 acquire").replace("ne i32 %seen, 0", "slt i32 %seen, 0"),
        spin(f"load volatile i32, {GLOBAL} %flag").replace(
            "%seen =", f"%n = urem i32 %tries, 3  {at('flag', '%n')}  %seen ="
        ),
        spin(f"load volatile i32, {GLOBAL} %flag").replace(
            "%seen =", f"%n = and i32 %tries, 3  {at('flag', '%n')}  %seen ="
        ),
        spin(f"load volatile i32, {GLOBAL} %flags", "ugt i32 %seen, %tries"),
    ],
    ids=["in memory", "remainder", "low bits", "compared"],
)
def test_a_count_that_the_loop_looks_at_does_not_hide_a_deadlock(body, check, monkeypatch):
    monkeypatch.setenv("SIMGPU_MAX_STEPS", "100000")
    assert [finding.kind for finding in run(body, grid=2, block=128, check=check)[1]] == ["deadlock"]


@pytest.mark.parametrize(
    ("start", "until"),
    [(0, "eq i32 %seen, 300"), (-300, "eq i32 %seen, 0"), (2**31 - 300, "slt i32 %seen, 5"), (0, "ne i32 %high, 0")],
)
def test_a_count_that_will_end_its_loop_is_no_deadlock(start, until):
    count = spin(f"atomicrmw add {GLOBAL} %flags, i32 1 monotonic  %high = and i32 %seen, 256", until)
    body = f"store i32 {start}, {GLOBAL} %flags  {count}  store i32 %tries, {GLOBAL} %out"
    assert result(body, block=1)[0] == (256 if "high" in until else 300)


def test_a_deadlock_in_lds_does_not_depend_on_how_the_work_is_divided():
    wait = only("%stuck", spin(f"load volatile i32, {LDS} @lds"))
    body = f"""store i32 0, {LDS} @lds  {BARRIER}  %odd = trunc i32 %wg to i1  %stuck = and i1 %odd, %leads  {wait}
        {BARRIER}  store volatile i32 1, {LDS} @lds"""
    (finding,), *others = (
        run(body, grid=300, block=256, threads=threads, batch_size=size)[1] for threads, size in [(1, 7), (3, None)]
    )
    assert others == [[finding]]
    assert (finding.message, finding.count) == ("workgroup (1,0,0), wave 0 keeps waiting on @lds[0]", 150)
    assert finding.sites[1].who == "wave 1 waits at this barrier"


def test_leaving_out_the_workgroup_that_is_waited_for_is_not_the_kernels_fault():
    assert result(relay(-1, 0), grid=8, only_workgroups=[0, 1])[:3].tolist() == [1, 2, 0]
    with pytest.raises(simgpu.InputError, match=r"\(3,0,0\), wave 0 keeps waiting on arg0\[2\], .* was left out"):
        run(relay(-1, 0), grid=8, only_workgroups=[0, 3])


def test_waiting_for_others_does_not_use_up_the_limit_on_steps(monkeypatch):
    monkeypatch.setenv("SIMGPU_MAX_STEPS", "500")
    assert result(relay(1, 199), grid=200)[0] == 200


@pytest.mark.parametrize(("last", "complete"), [(0, True), (-1, False)])
def test_a_trace_of_a_workgroup_that_waits_runs_the_others_unrecorded(last, complete, tmp_path):
    flags, out = np.zeros(8, np.int32), np.zeros(8, np.int32)
    body = relay(-1, last).replace("%other = add i32 %wg, -1", "%up = add i32 %wg, 3  %other = and i32 %up, 3")
    outcome = execute(
        text_of(body), [flags, out], grid=4, block=1, only_workgroups=range(4), check=False, replayable=True
    )
    recording = outcome.replay.record(tmp_path / "relay.trace")
    assert [workgroup.complete for workgroup in recording.workgroups] == [complete] * 4
    assert out[:4].tolist() == ([1, 2, 3, 4] if complete else [0] * 4)
    stores = [op for op in recording.workgroups[3].operations if op.name == "llvm.store"]
    assert len(stores) == 2 * complete


def lock_then(inside):
    swap = spin(f"atomicrmw xchg {GLOBAL} %flags, i32 1 acquire", "eq i32 %seen, 0")
    return f"{swap}  {inside}  store atomic i32 0, {GLOBAL} %flags release, align 4"


def test_workgroups_in_line_for_a_lock_do_not_all_try_after_each_release():
    body = lock_then(f"{at('own', '%wg', '%out')}  store i32 %more, {GLOBAL} %own")
    tries = result(only("%leads", body), grid=100)[:100]
    assert tries.min() == 1 and tries.max() < 10


def test_a_line_for_a_lock_may_hold_a_workgroup_that_then_waits_for_a_later_one():
    """Each takes a number under the lock. Workgroup 10 goes on to wait until all have."""
    count = f"""{at("count", 1)}  %number = atomicrmw add {GLOBAL} %count, i32 1 monotonic
        {at("own", "%wg", "%out")}  store i32 %number, {GLOBAL} %own"""
    last = f"""br label %poll  poll: %all = load atomic i32, {GLOBAL} %count acquire, align 4
        %early = icmp ult i32 %all, 20  br i1 %early, label %poll, label %on  on:"""
    body = f"{lock_then(count)}  %waits = icmp eq i32 %wg, 10  {only('%waits', last, 'tenth')}"
    assert result(only("%leads", body), grid=20)[:20].tolist() == list(range(20))
