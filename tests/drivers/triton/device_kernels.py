"""Kernels that are right, against torch. This file runs under `simgpu exec`."""

from typing import NamedTuple

import pytest
import torch
import triton
import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.tools.tensor_descriptor import TensorDescriptor

from simgpu import KernelFault


def cuda(*values, **options):
    return torch.tensor(values, device="cuda", **options)


@triton.jit
def add_one(x, out, stride, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + at * stride) + 1)


def test_views_and_pinned_memory_are_reached():
    x, out = torch.arange(20.0, device="cuda"), torch.empty(4, pin_memory=True)
    add_one[(1,)](x[3::2], out, 2, BLOCK=4)
    assert out.tolist() == [4, 6, 8, 10]
    add_one[(0,)](x[:0], x[:0], 2, BLOCK=4)
    with pytest.raises(ValueError, match=r"x cannot be accessed from Triton \(cpu tensor\?\)"):
        add_one[(1,)](x.cpu(), out, 2, BLOCK=4)
    with pytest.raises(TypeError, match="'float' object"):
        add_one[(6 / 4,)](x, out, 2, BLOCK=4)


def test_what_torch_writes_into_an_empty_tensor_is_initialised():
    x, out = torch.empty(8, device="cuda"), torch.empty(4, device="cuda")
    x[::2] = 5
    add_one[(1,)](x, out, 2, BLOCK=4)
    add_one[(1,)](out, out, 1, BLOCK=4)
    assert out.tolist() == [7] * 4


@pytest.mark.parametrize(
    "write",
    [
        lambda x, at: x.index_put_([at], cuda(5.0)),
        lambda x, at: x.index_copy_(0, at, cuda(5.0, 5, 5)),
        lambda x, at: x.index_fill_(0, at, 5),
        lambda x, at: x.masked_fill_(cuda(True, True, False, True), 5),
        lambda x, at: x.scatter_(0, at, 5),
        lambda x, at: x.zero_().copy_(torch.empty_like(x).put_(at, cuda(5.0, 5, 5)).double().clone()),
    ],
)
def test_fails_on_the_element_that_torch_has_left_unwritten(write):
    x, out = torch.empty(8, device="cuda"), torch.empty(4, device="cuda")
    write(x[::2], cuda(0, 1, 3))
    with pytest.raises(KernelFault, match=r"it reads x\[4\], which was never written;"):
        add_one[(1,)](x, out, 2, BLOCK=4)


def test_a_freed_tensors_address_is_not_soon_given_again():
    assert len({torch.empty(64, device="cuda").data_ptr() for _ in range(100)}) == 100


def test_gloo_takes_tensors_of_the_device_and_initialises_them(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
    x, gathered = cuda(1.0, 2, 3, 4), torch.empty(4, device="cuda")
    torch.distributed.all_reduce(x)
    torch.distributed.all_gather([gathered], x)
    torch.distributed.destroy_process_group()
    add_one[(1,)](gathered, x, 1, BLOCK=4)
    assert x.tolist() == [2, 3, 4, 5]


class Line(NamedTuple):
    slope: float
    offsets: tuple


@triton.jit
def scalars(out, bits, line, flag, large, half: tl.float16, brain: tl.bfloat16, as_float):
    tl.store(out, line.slope * line.offsets[0] + line.offsets[1] + half + brain)
    tl.store(out + 1, as_float.to(tl.float32, bitcast=True) * 2)
    tl.store(out + 2, tl.load(bits.to(tl.pointer_type(tl.float32))) * tl.where(flag, large >> 40, 0))


def test_scalars_tuples_and_reinterpretations():
    out = torch.empty(3, device="cuda")
    scalars[(1,)](out, cuda(1.5).view(torch.int32), Line(0.5, (-6, 1)), True, -3 << 40, 0.25, 8.0, 0x40400000)
    assert out.tolist() == [6.25, 6, -4.5]


@triton.jit
def transpose_tiles(source, out, SIZE: tl.constexpr):
    target = tl.make_tensor_descriptor(out, [SIZE, SIZE], [SIZE, 1], [16, 16])
    row, column = tl.program_id(0) * 16, tl.program_id(1) * 16
    target.store([column, row], source.load([row, column]).T)


def test_tensor_descriptors():
    triton.set_allocator(lambda size, alignment, stream: torch.empty(size, dtype=torch.int8, device="cuda"))
    x, out = torch.randn(28, 32, device="cuda")[4:, 8:], torch.empty(24, 24, device="cuda")
    transpose_tiles[2, 2](TensorDescriptor.from_tensor(x, [16, 16]), out, 24)
    assert torch.equal(out, x.T)


@triton.jit
def locked_sum(x, total, lock, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    row = tl.load(x + tl.program_id(0) * BLOCK + at)
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    tl.store(total + at, tl.load(total + at) + row)
    tl.debug_barrier()
    tl.atomic_xchg(lock, 0)


def test_a_lock():
    x, total = torch.randint(9, (6, 256), device="cuda"), torch.zeros(256, dtype=torch.long, device="cuda")
    locked_sum[(6,)](x, total, cuda(0, dtype=torch.int32), BLOCK=256)
    assert torch.equal(total, x.sum(0))


@triton.jit
def rotate(values, out, arrived):
    own, programs = tl.program_id(0), tl.num_programs(0)
    tl.store(values + own, own * 10)
    tl.debug_barrier()
    tl.atomic_add(arrived, 1)
    while tl.atomic_add(arrived, 0) < programs:
        pass
    tl.store(out + own, tl.load(values + (own + 1) % programs))


def test_a_cooperative_grid():
    values, out = torch.empty(2, 4, dtype=torch.int32, device="cuda")
    rotate[(4,)](values, out, cuda(0, dtype=torch.int32), launch_cooperative_grid=True)
    assert out.tolist() == [10, 20, 30, 0]
    with pytest.raises(RuntimeError, match="too many blocks"):
        rotate[(100_000,)](values, out, cuda(0, dtype=torch.int32), launch_cooperative_grid=True)


@triton.jit
def grouped_matmul(table, depths, TILE: tl.constexpr):
    group, at = tl.program_id(0), tl.arange(0, TILE)
    a = tl.load(table + 3 * group).to(tl.pointer_type(tl.float16))
    b = tl.load(table + 3 * group + 1).to(tl.pointer_type(tl.float16))
    c = tl.load(table + 3 * group + 2).to(tl.pointer_type(tl.float32))
    depth, total = tl.load(depths + group), tl.zeros((TILE, TILE), tl.float32)
    for k in range(0, depth, TILE):
        left, right = tl.load(a + at[:, None] * depth + k + at), tl.load(b + (k + at[:, None]) * TILE + at)
        total = tl.dot(left, right, total)
    tl.store(c + at[:, None] * TILE + at, total)


def test_a_grouped_matmul_over_a_table_of_pointers():
    def matrix(*shape):
        return torch.randint(-4, 4, shape, device="cuda").half()

    groups = [(matrix(16, depth), matrix(depth, 16), torch.empty(16, 16, device="cuda")) for depth in (16, 48, 32)]
    table = cuda(*(each.data_ptr() for group in groups for each in group))
    grouped_matmul[(3,)](table, cuda(16, 48, 32, dtype=torch.int32), TILE=16, num_warps=1)
    for a, b, c in groups:
        torch.testing.assert_close(c, a.float() @ b.float(), atol=1e-3, rtol=0)


def test_fails_in_a_tensor_of_a_table_at_its_element():
    group = [torch.ones(rows, 16, dtype=torch.half, device="cuda") for rows in (16, 15, 32)]
    with pytest.raises(KernelFault, match=r"it reads tensor\d+\[15, 0\]"):
        grouped_matmul[(1,)](cuda(*map(torch.Tensor.data_ptr, group)), cuda(16).int(), TILE=16, num_warps=1)


@triton.jit(debug=True)
def talkative(x):
    value = tl.load(x)
    tl.device_assert(value > 0, "it must be positive")
    tl.device_print("tripled", tl.inline_asm_elementwise("v_mul_lo_u32 $0, $1, 3", "=v,v", [value], tl.int32, True, 1))


def test_printing_assertions_and_assembly(capsys):
    talkative[(1,)](cuda(14, dtype=torch.int32), num_warps=1)
    assert "tripled: 42" in capsys.readouterr().out


def test_fails_an_assertion_at_its_line():
    with pytest.raises(KernelFault, match="it must be positive") as fault:
        talkative[(1,)](cuda(-1, dtype=torch.int32), num_warps=1)
    assert fault.value.findings[0].source == f"device_kernels.py:{talkative.starting_line_number + 3}"


def test_scratch_comes_from_the_programs_allocator():
    sizes, x = [], torch.zeros(4, device="cuda")
    triton.set_allocator(lambda size, *_: sizes.append(size) or torch.empty(size, dtype=torch.int8, device="cuda"))
    kernel = add_one.warmup(x, out := torch.empty(2, device="cuda"), 3, BLOCK=2, grid=(1,))
    kernel.metadata = kernel.metadata._replace(global_scratch_size=128)  # no ordinary kernel for AMD needs any
    kernel[1, 1, 1](x, out, 3, 2)
    assert sizes == [128] and out.tolist() == [1, 1]


@gluon.jit
def gluon_sum(x, out, LANES: gl.constexpr):
    at = gl.arange(0, 256, gl.BlockedLayout([1], [LANES], [4], [0]))
    gl.store(out, gl.sum(gl.load(x + at), 0))


def test_gluon():
    out = cuda(0)
    gluon_sum[(1,)](torch.arange(256, device="cuda"), out, torch.cuda.get_device_properties().warp_size)
    assert out.item() == 255 * 128


def test_autotuning_and_benchmarks_launch_each_configuration_once_and_call_the_hooks(monkeypatch):
    launches = []
    monkeypatch.setattr(triton.knobs.runtime, "launch_enter_hook", lambda about: launches.append(about.get()["name"]))
    monkeypatch.setattr(triton.knobs.runtime, "launch_exit_hook", lambda about: launches.append("left"))
    x, out = torch.zeros(8, device="cuda"), torch.empty(4, device="cuda")
    for _ in range(2):  # the second would find the first's choice on the disk
        configurations = [triton.Config({"BLOCK": 4}, num_warps=warps) for warps in (4, 1)]
        tuned = triton.autotune(configurations, key=["stride"], cache_results=True)(add_one)
        tuned[(1,)](x, out, 2)
    assert tuned.best_config.num_warps == 4
    assert len(triton.testing.do_bench(lambda: tuned[(1,)](x, out, 2), quantiles=[0.2, 0.8])) == 2
    assert launches == ["add_one", "left"] * 7


class AddOne(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        add_one[(1,)](x, out := torch.empty_like(x), 1, BLOCK=4)
        return out

    @staticmethod
    def backward(context, gradient):
        add_one[(1,)](gradient.contiguous(), out := torch.empty(4, device="cuda"), 1, BLOCK=4)
        return out


def test_a_kernel_in_a_backward_pass():
    x = torch.zeros(4, device="cuda", requires_grad=True)
    AddOne.apply(x).sum().backward()
    assert x.grad.tolist() == [2] * 4
