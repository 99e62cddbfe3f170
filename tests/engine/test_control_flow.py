"""Divergence and reconvergence, against the same programs run thread by thread in Python."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import simgpu
from tests.kernels import LDS, execute, kernel_text, launch

RAGGED = kernel_text(
    "%trips: memref<?xindex>, %out: memref<?xf32>",
    """
  %n = memref.load %trips[%gid] : memref<?xindex>
  %stop = arith.addi %n, %wg : index
  %one = arith.constant 1.0 : f32
  %third = arith.constant 0.3 : f32
  %r = scf.for %i = %c0 to %stop step %c1 iter_args(%acc = %one) -> (f32) {
    %odd = arith.remui %i, %c2 : index
    %is_odd = arith.cmpi eq, %odd, %c1 : index
    %next = scf.if %is_odd -> (f32) {
      %inner = scf.for %j = %c0 to %n step %c2 iter_args(%part = %acc) -> (f32) {
        %sum = arith.addf %part, %third : f32
        scf.yield %sum : f32
      }
      scf.yield %inner : f32
    } else {
      %scaled = arith.divf %acc, %third : f32
      scf.yield %scaled : f32
    }
    scf.yield %next : f32
  }
  memref.store %r, %out[%gid] : memref<?xf32>""",
)


def ragged_in_python(n, workgroup):
    value, third = np.float32(1), np.float32(0.3)
    for i in range(n + workgroup):
        if i % 2 == 0:
            value /= third
        for _ in range(0, n if i % 2 else 0, 2):
            value += third
    return value


@pytest.mark.parametrize(("batch_size", "threads"), [(1, 1), (2, 2), (3, 1), (None, 2)])
def test_trip_counts_differ_by_lane_and_workgroup(batch_size, threads):
    trips, out = np.random.default_rng(0).integers(0, 7, 5 * 100), np.zeros(5 * 100, np.float32)
    outcome = execute(RAGGED, [trips, out], grid=5, block=100, batch_size=batch_size, threads=threads)
    assert not outcome.findings
    assert out.tobytes() == np.array([ragged_in_python(n, at // 100) for at, n in enumerate(trips)]).tobytes()


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)), min_size=5, max_size=5))
def test_any_graph_of_blocks(successors):
    """Irreducible loops too. Each block mixes its number into the state; block 5 is the exit; fuel bounds the walk."""
    blocks = "".join(
        f"""
^b{at}(%x{at}: index, %fuel{at}: index):
  %y{at} = affine.apply affine_map<(x) -> ((x * 7 + {at}) mod 1009)>(%x{at})
  %left{at} = arith.subi %fuel{at}, %c1 : index
  %empty{at} = arith.cmpi eq, %left{at}, %c0 : index
  cf.cond_br %empty{at}, ^b5(%y{at}, %left{at} : index, index), ^go{at}
^go{at}:
  %odd{at} = arith.index_castui %y{at} : index to i1
  cf.cond_br %odd{at}, ^b{a}(%y{at}, %left{at} : index, index), ^b{b}(%left{at}, %left{at} : index, index)"""
        for at, (a, b) in enumerate(successors)
    )
    body = f"""cf.br ^b0(%gid, %c16 : index, index){blocks}
^b5(%result: index, %unused: index):
  memref.store %result, %out[%gid] : memref<140xindex>"""

    def walk(x):
        at, fuel = 0, 16
        while at != 5:
            x, fuel = (x * 7 + at) % 1009, fuel - 1
            at, x = (5, x) if not fuel else (successors[at][0], x) if x % 2 else (successors[at][1], fuel)
        return x

    out = np.zeros(140, np.int64)
    launch("%out: memref<140xindex>", body, out, grid=2, block=70)
    assert out.tolist() == [walk(x) for x in range(140)]


def reached_without(successors, avoided):
    reached, pending = set(), [0]
    while pending:
        if (at := pending.pop()) not in reached | {avoided}:
            reached.add(at)
            pending += successors[at] if at < len(successors) else ()
    return reached


@pytest.mark.parametrize("seed", range(40))
def test_values_outlive_their_blocks_while_waves_and_lanes_part_and_meet(seed):
    """Each block mixes in the parameter and the result of blocks that dominate it. Barriers put waves out of step."""
    random, count = np.random.default_rng(seed), 8
    successors = [(at + 1, int(random.integers(count + 1))) for at in range(count)]
    successors = [pair[:: random.choice([-1, 1])] for pair in successors]
    dominators = [[d for d in range(at) if at not in reached_without(successors, d)] for at in range(count + 1)]
    uses = [random.choice(own or [0], 2).tolist() for own in dominators]
    blocks = ""
    for at, (a, b) in enumerate(successors):
        earlier = f"%x{uses[at][0]}, %y{uses[at][1]}" if at else "%c0, %c0"
        blocks += f"""
^b{at}(%x{at}: index, %fuel{at}: index):
  %y{at} = affine.apply affine_map<(x, u, v) -> ((x * 7 + u * 3 + v) mod 1009)>(%x{at}, {earlier})
  {"gpu.barrier" if seed % 2 and random.random() < 0.3 else ""}
  %left{at} = arith.addi %fuel{at}, %c1 : index
  %odd{at} = arith.index_castui %y{at} : index to i1
  %late{at} = arith.cmpi ugt, %left{at}, %c16 : index
  %onward{at} = arith.constant {str(a == at + 1).lower()}
  %first{at} = arith.select %late{at}, %onward{at}, %odd{at} : i1
  cf.cond_br %first{at}, ^b{a}(%y{at}, %left{at} : index, index), ^b{b}(%x{at}, %left{at} : index, index)"""
    body = f"""cf.br ^b0(%gid, %c0 : index, index){blocks}
^b{count}(%last: index, %unused: index):
  %result = arith.addi %x{uses[count][0]}, %y{uses[count][1]} : index
  memref.store %result, %out[%gid] : memref<300xindex>"""

    def walk(x):
        at, trips, xs, ys = 0, 0, {}, {}
        while at != count:
            xs[at], trips = x, trips + 1
            ys[at] = (x * 7 + (xs[uses[at][0]] * 3 + ys[uses[at][1]] if at else 0)) % 1009
            first = successors[at][0] == at + 1 if trips > 16 else ys[at] % 2
            at, x = (successors[at][0], ys[at]) if first else (successors[at][1], x)
        return xs[uses[count][0]] + ys[uses[count][1]]

    out = np.zeros(300, np.int64)
    launch("%out: memref<300xindex>", body, out, grid=2, block=150, check=seed % 2 == 0)
    assert out.tolist() == [walk(x) for x in range(300)]


def test_a_value_must_be_defined_on_every_path():
    body = """%low = arith.cmpi ult, %tid, %c4 : index  cf.cond_br %low, ^some, ^all
^some: %x = arith.addi %gid, %c1 : index  cf.br ^all
^all: memref.store %x, %out[%tid] : memref<8xindex>"""
    with pytest.raises(simgpu.InputError, match="line 4"):
        launch("%out: memref<8xindex>", body, np.zeros(8, np.int64), grid=2, block=8)


def test_lanes_that_continue_early_wait_for_the_rest_of_their_trip():
    """If they ran ahead, the reduction would see a partial wave."""
    out = np.zeros(64, np.int32)
    body = """
  %one = arith.constant 1 : i32
  cf.br ^header(%c0, %one : index, i32)
^header(%i: index, %x: i32):
  %sum = gpu.subgroup_reduce add %x : (i32) -> i32
  %next = arith.addi %i, %c1 : index
  %done = arith.cmpi eq, %i, %c2 : index
  cf.cond_br %done, ^exit, ^body
^body:
  %low = arith.cmpi ult, %tid, %c16 : index
  cf.cond_br %low, ^header(%next, %sum : index, i32), ^rest
^rest:
  cf.br ^header(%next, %one : index, i32)
^exit:
  memref.store %sum, %out[%tid] : memref<64xi32>"""
    launch("%out: memref<64xi32>", body, out, block=64)
    assert (out == 16 * (16 * 64 + 48) + 48).all()


def test_while_switch_parallel_and_calls():
    text = """
func.func private @collatz(%n: i32) -> i32 {
  %zero = arith.constant 0 : i32  %one = arith.constant 1 : i32  %three = arith.constant 3 : i32
  %r:2 = scf.while (%x = %n, %steps = %zero) : (i32, i32) -> (i32, i32) {
    %more = arith.cmpi ugt, %x, %one : i32
    scf.condition(%more) %x, %steps : i32, i32
  } do {
  ^bb0(%x: i32, %steps: i32):
    %bit = arith.andi %x, %one : i32
    %case = arith.index_cast %bit : i32 to index
    %next = scf.index_switch %case -> i32
    case 0 { %half = arith.shrui %x, %one : i32  scf.yield %half : i32 }
    default { %t = arith.muli %x, %three : i32  %u = arith.addi %t, %one : i32  scf.yield %u : i32 }
    %count = arith.addi %steps, %one : i32
    scf.yield %next, %count : i32, i32
  }
  return %r#1 : i32
}
func.func @f(%n: i32) -> (i32, i32, i32) {
  %c0 = arith.constant 0 : index  %c1 = arith.constant 1 : index  %c3 = arith.constant 3 : index
  %steps = func.call @collatz(%n) : (i32) -> i32
  %total = scf.parallel (%i, %j) = (%c0, %c1) to (%c3, %c3) step (%c1, %c1) init (%n) -> i32 {
    %p = arith.muli %i, %j : index
    %term = arith.index_cast %p : index to i32
    scf.reduce(%term : i32) { ^bb0(%a: i32, %b: i32): %s = arith.addi %a, %b : i32  scf.reduce.return %s : i32 }
  }
  cf.switch %n : i32, [default: ^end(%n : i32), 6: ^end(%steps : i32), 7: ^end(%total : i32)]
^end(%picked: i32):
  return %steps, %total, %picked : i32, i32, i32
}"""
    run = simgpu.parse(text, target="gfx942").launch(np.array([1, 6, 7, 27], np.int32))
    assert [values.tolist() for values in run.results] == [[0, 8, 16, 111], [10, 15, 16, 36], [1, 8, 16, 27]]


def test_barriers_are_counted_wherever_waves_wait():
    """Ping-pong: wave 1 stays one barrier behind wave 0, so they take turns on one counter."""
    out = np.zeros((3, 2, 4), np.int64)
    body = f"""
  %counter = memref.alloc() : memref<index, {LDS}>
  %wave = gpu.subgroup_id : index
  %second = arith.cmpi eq, %wave, %c1 : index
  %lane = gpu.lane_id  %leads = arith.cmpi eq, %lane, %c0 : index
  scf.if %second {{ gpu.barrier }} else {{ memref.store %wg, %counter[] : memref<index, {LDS}> }}
  scf.for %i = %c0 to %c4 step %c1 {{
    %seen = memref.load %counter[] : memref<index, {LDS}>
    %next = arith.addi %seen, %c1 : index
    scf.if %leads {{ memref.store %next, %counter[] : memref<index, {LDS}> }}
    memref.store %seen, %out[%wg, %wave, %i] : memref<3x2x4xindex>
    gpu.barrier
    gpu.barrier
  }}
  scf.if %second {{ }} else {{ gpu.barrier }}"""
    launch("%out: memref<3x2x4xindex>", body, out, grid=3, block=128)
    assert out.tolist() == [[list(range(start + wave, start + 8, 2)) for wave in (0, 1)] for start in range(3)]


@pytest.mark.parametrize("grid", [1, 5, 12, (4, 3), 20])
def test_a_workgroup_forall_accepts_any_grid(grid):
    out = np.zeros((6, 4), np.int64)
    body = """
  scf.forall (%i, %j) = (1, 0) to (6, 4) step (2, 1) {
    %old = memref.load %out[%i, %j] : memref<6x4xindex>
    %new = affine.apply affine_map<(o, i, j) -> (o + i * 10 + j)>(%old, %i, %j)
    memref.store %new, %out[%i, %j] : memref<6x4xindex>
  } {mapping = [#iree_codegen.workgroup_mapping<y>, #iree_codegen.workgroup_mapping<x>]}"""
    launch("%out: memref<6x4xindex>", body, out, grid=grid)
    assert out.tolist() == [[(i * 10 + j) * (i % 2) for j in range(4)] for i in range(6)]
