import numpy as np
import pytest

import simgpu
from simgpu.engine import printing
from tests.kernels import execute, kernel_text, launch

HOST = """func.func @main(%out: memref<?x4xindex>) {
  %c0 = arith.constant 0 : index  %c1 = arith.constant 1 : index  %c4 = arith.constant 4 : index
  %rows = memref.dim %out, %c0 : memref<?x4xindex>
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %rows, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c4, %sy = %c1, %sz = %c1) {
    %v = affine.apply affine_map<(b, t, g, s) -> (b * 1000 + t * 100 + g * 10 + s)>(%by, %tx, %gy, %sx)
    memref.store %v, %out[%by, %tx] : memref<?x4xindex>
    gpu.terminator
  }
  return
}"""


def test_a_launch_takes_its_sizes_from_the_host_code():
    out = np.zeros((3, 4), np.int64)
    simgpu.parse(HOST, target="gfx942").launch(out)
    assert out.tolist() == [[1000 * row + 100 * thread + 34 for thread in range(4)] for row in range(3)]


def test_other_host_code_is_refused():
    text = HOST.replace("  return", "  memref.store %c0, %out[%c0, %c0] : memref<?x4xindex>\n  return")
    with pytest.raises(simgpu.InputError, match=r"line 10: memref.store: host code"):
        simgpu.parse(text, target="gfx942").launch(np.zeros((3, 4), np.int64))


def all_reduce(how, type, values):
    memref = f"memref<?x{type}>"
    body = f"""%x = memref.load %m[%gid] : {memref}
      %r = gpu.all_reduce {how} : ({type}) -> {type}
      memref.store %r, %m[%gid] : {memref}"""
    values = values.copy()
    run = launch(f"%m: {memref}", body, values, grid=len(values), block=values.shape[1])
    return values, run.fidelity


@pytest.mark.parametrize("threads", [1, 7, 64, 130])
@pytest.mark.parametrize(
    ("how", "function"),
    [
        ("add %x uniform {}", np.add),
        ("minsi %x {}", np.minimum),
        ("%x { ^bb(%a: i32, %b: i32): %s = arith.xori %a, %b : i32  gpu.yield %s : i32 }", np.bitwise_xor),
    ],
)
def test_all_reduce_gives_every_thread_its_workgroups_total(threads, how, function):
    values = np.random.default_rng(0).integers(-999, 999, (3, threads), np.int32)
    got, fidelity = all_reduce(how, "i32", values)
    assert (got == function.reduce(values, axis=1, keepdims=True)).all()
    assert fidelity == []


def test_all_reduce_adds_neighbours_first_and_says_that_the_order_is_open():
    got, fidelity = all_reduce("add %x {}", "f32", np.float32([[2**24, 0, 1, 1]]))
    assert (got == 2**24 + 2).all()  # one by one, both ones would be lost
    assert fidelity == [(3, "gpu.all_reduce", "order-dependent")]


def test_printf_formats_as_c_does(capsys):
    body = r'gpu.printf "%d %u %#x %5.2f %lld%% %c\1B\n", %i, %i, %i, %f, %tid, %ch : i32, i32, i32, f16, index, i8'
    launch("%i: i32, %f: f16, %ch: i8", body, -2, 1.5, 65)
    assert capsys.readouterr().out == "-2 4294967294 0xfffffffe  1.50 0% A\\x1b\n"


@pytest.mark.parametrize("arguments", ['"%s", %tid : index', '"%f", %tid : index', '"%d"', '"%9999d", %tid : index'])
def test_a_format_that_does_not_fit_is_refused(arguments):
    with pytest.raises(simgpu.InputError, match=r"line 2: gpu.printf"):
        launch("", f"gpu.printf {arguments}")


@pytest.mark.parametrize(("batch_size", "threads"), [(1, 1), (1, 3), (5, 1)])
def test_prints_come_thread_by_thread_up_to_a_limit(batch_size, threads, monkeypatch):
    monkeypatch.setattr(printing, "MAX_PRINTS", 7)
    text = kernel_text("", 'scf.for %i = %c0 to %c2 step %c1 { gpu.printf "%d.%d ", %gid, %i : index, index }')
    outcome = execute(text, [], grid=5, block=3, batch_size=batch_size, threads=threads)
    assert str(outcome.launch.printed) == "0.0 0.1 1.0 1.1 2.0 2.1 3.0 \n(and 23 more prints)\n"


def test_what_is_printed_before_a_barrier_comes_first(capsys):
    launch("", 'gpu.printf "a%d ", %tid : index\ngpu.barrier\ngpu.printf "b%d ", %tid : index', block=2)
    assert capsys.readouterr().out == "a0 a1 b0 b1 "
