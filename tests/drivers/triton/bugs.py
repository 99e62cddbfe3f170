"""Bugs that Triton's users make. Each is marked at its line with the kind of finding that it must get.

`python bugs.py NAME` runs one, with the comparison that its author would have written.
"""

import sys

import torch
import triton
import triton.language as tl

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"  # for Triton's interpreter
BUGS = {}


def bug(program):
    BUGS[program.__name__] = program
    return program


def ones(*shape, **options):
    return torch.ones(shape, device=DEVICE, **options)


@triton.jit
def missing_mask_kernel(x, out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + at)  # out-of-bounds
    tl.store(out + at, values * 2, at < n)


@bug
def missing_mask():
    x, out = ones(100), ones(100)
    missing_mask_kernel[(2,)](x, out, 100, BLOCK=64)
    assert torch.equal(out, x * 2)


@triton.jit
def off_by_one_kernel(out, n, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    tl.store(out + at, 0.0, at <= n)  # out-of-bounds


@bug
def off_by_one():
    off_by_one_kernel[(1,)](out := ones(50), 50, BLOCK=64)
    assert not out.any()


@triton.jit
def wrong_stride_kernel(x, out, row_stride, column_stride, COLUMNS: tl.constexpr):
    row, columns = tl.program_id(0), tl.arange(0, COLUMNS)
    values = tl.load(x + row * column_stride + columns * row_stride)  # out-of-bounds
    tl.store(out + row, tl.sum(values))


@bug
def wrong_stride():
    x, out = ones(4, 16), ones(4)
    wrong_stride_kernel[(4,)](x, out, *x.stride(), COLUMNS=16)
    assert torch.equal(out, x.sum(1))


@triton.jit
def overflowing_offset_kernel(x, out, stride):
    row = tl.program_id(0)
    value = tl.load(x + row * stride)  # out-of-bounds
    tl.store(out + row, value)


@bug
def overflowing_offset():
    x, out = torch.empty(3, 2**30, dtype=torch.int8, device=DEVICE), ones(3, dtype=torch.int8)
    x[:, 0] = 7
    overflowing_offset_kernel[(3,)](x, out, x.stride(0))
    assert torch.equal(out, x[:, 0])


@triton.jit
def race_between_programs_kernel(x, total, BLOCK: tl.constexpr):
    part = tl.sum(tl.load(x + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)))
    tl.store(total, tl.load(total) + part)  # race


@bug
def race_between_programs():
    race_between_programs_kernel[(4,)](ones(256), total := ones(1), BLOCK=64)
    assert total.item() == 257


@triton.jit
def missing_barrier_kernel(scratch, out, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    tl.store(scratch + at, at)  # race
    tl.store(out + at, tl.load(scratch + (at * 7 + 3) % BLOCK))


@bug
def missing_barrier():
    missing_barrier_kernel[(1,)](ones(256), out := ones(256), BLOCK=256)
    assert out.tolist() == [(at * 7 + 3) % 256 for at in range(256)]


@triton.jit
def read_of_empty_kernel(x, out, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(out + at) * 0.0 + tl.load(x + at))  # uninitialized


@bug
def read_of_empty():
    x, out = ones(64), torch.empty(64, device=DEVICE)
    read_of_empty_kernel[(1,)](x, out, BLOCK=64)
    assert torch.equal(out, x)


@triton.jit
def freed_tensor_kernel(table, out):
    row = tl.load(table).to(tl.pointer_type(tl.float32))
    value = tl.load(row + 40)  # use-after-free
    tl.store(out, value)


@bug
def freed_tensor():
    table, out = ones(1, dtype=torch.long), ones(1)
    table[0] = ones(64).data_ptr()
    freed_tensor_kernel[(1,)](table, out)
    assert out.item() == 1


@triton.jit
def negative_index_kernel(weights, labels, out, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    label = tl.load(labels + at)
    weight = tl.load(weights + label)  # out-of-bounds
    tl.store(out + at, tl.where(label == -100, 0.0, weight))


@bug
def negative_index():
    labels, out = torch.tensor([0, -100, 2, 1], device=DEVICE), ones(4)
    negative_index_kernel[(1,)](ones(3), labels, out, BLOCK=4)
    assert out.tolist() == [1, 0, 1, 1]


@triton.jit
def unreleased_lock_kernel(total, lock):
    while tl.atomic_cas(lock, 0, 1) == 1:  # deadlock
        pass
    if tl.program_id(0) > 0:
        tl.store(total, tl.load(total) + 1)
        tl.atomic_xchg(lock, 0)


@bug
def unreleased_lock():
    unreleased_lock_kernel[(2,)](total := ones(1), ones(1, dtype=torch.int32) * 0)
    assert total.item() == 2


if __name__ == "__main__":
    BUGS[sys.argv[1]]()
