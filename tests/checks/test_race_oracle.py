"""Random programs, against a comparison of every pair of accesses."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.checks.handoffs import judged_both_ways
from tests.kernels import LDS, execute, kernel_text

SIZE, WAVES, WORKGROUPS = 384, 3, 3
TYPES = {"lds": f"memref<{SIZE}xi8, {LDS}>", "global": f"memref<{SIZE}xi8>"}
# The spaces whose accesses each completes, and whether it is a barrier.
SYNCHRONISATION = {
    "gpu.barrier": ({"lds", "global"}, True),
    "amdgpu.lds_barrier": ({"lds"}, True),
    "gpu.barrier memfence [#gpu.address_space<global>]": ({"global"}, True),
    "rocdl.s.barrier": (set(), True),
    "amdgpu.memory_counter_wait ds(0)": ({"lds"}, False),
}


class Access(NamedTuple):
    kind: str
    space: str
    size: int
    offsets: dict  # by (workgroup, wave, lane); the other lanes sit it out


@st.composite
def accesses(draw):
    kind, space = draw(st.sampled_from(["read", "write", "atomic"])), draw(st.sampled_from(list(TYPES)))
    size = 1 if kind == "atomic" else draw(st.sampled_from([1, 2, 4, 16]))
    threads = st.tuples(st.integers(0, WORKGROUPS - 1), st.integers(0, WAVES - 1), st.sampled_from([0, 5, 31]))
    offsets = draw(st.dictionaries(threads, st.sampled_from([0, 1, 4, 16, 120, 128, 368]), min_size=1, max_size=3))
    if space == "lds" and draw(st.booleans()):
        offsets = {(group, wave, lane): at for (_, wave, lane), at in offsets.items() for group in range(WORKGROUPS)}
    elif space == "global" and draw(st.booleans()):
        offsets = {(1, wave, lane): at for (_, wave, lane), at in offsets.items()}
    return Access(kind, space, size, offsets)


def text_of(program):
    """Instruction n is on line n + 3. Its offsets are in row n of %table, and each wave stores a value of its own."""
    lines = [f"%lds = memref.alloc() : {TYPES['lds']}  %wave = gpu.subgroup_id : index"]
    for n, step in enumerate(program):
        if isinstance(step, str):
            lines.append(step)
            continue
        place, vector = f"%{step.space}[%at{n}]", f"vector<{step.size}xi8>"
        types, first = f"{TYPES[step.space]}, {vector}", 1 + n * WORKGROUPS * WAVES
        action = {
            "read": f"%x = vector.load {place} : {types}",
            "write": f"%x = vector.broadcast %byte{n} : i8 to {vector} vector.store %x, {place} : {types}",
            "atomic": f"%x = memref.atomic_rmw assign %byte{n}, {place} : (i8, {TYPES[step.space]}) -> i8",
        }[step.kind]
        lines.append(
            f"%n{n} = arith.constant {n} : index  %at{n} = memref.load %table[%n{n}, %gid] : memref<?x?xindex> "
            f"%value{n} = affine.apply affine_map<(g, w) -> ({first} + g * {WAVES} + w)>(%wg, %wave) "
            f"%byte{n} = arith.index_cast %value{n} : index to i8  %on{n} = arith.cmpi sge, %at{n}, %c0 : index "
            f"scf.if %on{n} {{ {action} }}"
        )
    return kernel_text(f"%table: memref<?x?xindex>, %global: {TYPES['global']}", "\n".join(lines))


def order(program, first, second, target):
    """How instruction `first` of one wave stands to the later `second` of another."""
    a, b, between = program[first], program[second], program[first + 1 : second]
    between = [SYNCHRONISATION[step] for step in between if isinstance(step, str)]
    for position, (spaces, _) in enumerate(between):
        if a.space in spaces and any(is_barrier for _, is_barrier in between[position:]):
            return "ordered"
    is_lenient = target == "gfx942" and a.space == b.space == "global"
    return "note" if is_lenient and any(is_barrier for _, is_barrier in between) else "fault"


def brute_force(program, target):
    """By verdict, the pairs of lines that conflict."""
    touches = [
        (n, step, thread, range(at, at + step.size))
        for n, step in enumerate(program)
        if isinstance(step, Access)
        for thread, at in step.offsets.items()
    ]
    pairs = {"fault": set(), "note": set(), "ordered": set()}
    for (m, a, first, bytes_a), (n, b, second, bytes_b) in combinations(touches, 2):
        if a.space != b.space or not set(bytes_a) & set(bytes_b) or a.kind == b.kind != "write":
            continue
        if first[0] != second[0]:
            pairs["fault" if a.space == "global" else "ordered"].add(frozenset((m + 3, n + 3)))
        elif first[1] != second[1]:
            pairs[order(program, m, n, target)].add(frozenset((m + 3, n + 3)))
    return pairs


@settings(max_examples=150)
@given(
    st.lists(accesses() | st.sampled_from(list(SYNCHRONISATION)), min_size=2, max_size=9),
    st.sampled_from(["gfx942", "gfx1201"]),
)
def test_the_check_agrees_with_brute_force(program, target):
    wave = 64 if target == "gfx942" else 32
    table = np.full((len(program), WORKGROUPS, WAVES, wave), -1)
    for n, step in enumerate(program):
        for thread, at in getattr(step, "offsets", {}).items():
            table[n, *thread] = at
    table, text = table.reshape(len(program), -1), text_of(program)
    together, apart = (
        execute(text, [table, np.zeros(SIZE, np.int8)], target, grid=WORKGROUPS, block=WAVES * wave, batch_size=size)
        for size in (WORKGROUPS, 1)
    )
    expected = brute_force(program, target)
    faults, notes = (
        {frozenset(site.line for site in each.sites) for each in found} for found in (together.findings, together.notes)
    )
    assert faults <= expected["fault"]
    assert bool(faults) == bool(expected["fault"])
    if not faults:
        assert notes <= expected["note"]
        assert bool(notes) == bool(expected["note"])
    assert (together.findings, together.notes) == (apart.findings, apart.notes)


def test_the_check_agrees_with_brute_force_on_atomics_fences_scopes_and_spinning():
    racy = 0
    for seed in range(120):
        accused, others, races = judged_both_ways(seed)
        assert accused <= races and bool(accused) == bool(races) and not others, f"seed {seed}"
        racy += bool(races)
    assert 25 < racy < 95
