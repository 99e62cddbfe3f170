"""Global memory is screened first, and the launch is run again only if waves share it."""

import numpy as np
import pytest

from tests.checks.kernels import verdict
from tests.kernels import execute, kernel_text

BYTES = "memref<?xi8>"
BUMP = f"""%x = memref.load %m[%gid] : {BYTES}  %one = arith.constant 1 : i8  %y = arith.addi %x, %one : i8
    memref.store %y, %m[%gid] : {BYTES}"""


def run(body, memory, **settings):
    result = execute(kernel_text(f"%m: {BYTES}", body), [memory], **settings)
    return verdict(result), not any(each.is_shared for each in result.screened.values())


def test_waves_that_keep_to_their_own_bytes_need_no_rerun():
    assert run(BUMP, np.zeros(512, np.int8), grid=4, block=128) == ("clean", True)
    fill = f"%x = arith.index_cast %gid : index to i8  memref.store %x, %m[%gid] : {BYTES}"
    assert run(fill, np.zeros(4 * 67, np.int8), grid=4, block=67) == ("clean", True)


@pytest.mark.parametrize("batch_size", [1, 4])
def test_running_again_does_nothing_twice(batch_size):
    late = f"""gpu.barrier  %last = arith.cmpi eq, %wg, %c3 : index  %far = arith.xori %gid, %c64 : index
        scf.if %last {{ %z = memref.load %m[%far] : {BYTES} }}"""
    memory, done = np.arange(513).astype(np.int8), []
    settings = {"batch_size": batch_size, "progress": lambda more, total: done.append(more)}
    assert run(f"{BUMP}\n{late}", memory, grid=4, block=128, **settings) == ("clean", False)
    assert (memory == (np.arange(513) + (np.arange(513) < 512)).astype(np.int8)).all()
    assert sum(done) == 4


@pytest.mark.parametrize(("value", "expected"), [("%wg", ("clean", True)), ("%tid", ("race", True))])
def test_lanes_that_store_to_one_byte(value, expected):
    body = f"""%x = arith.index_cast {value} : index to i8  %at = arith.muli %wg, %c4 : index
        memref.store %x, %m[%at] : {BYTES}"""
    assert run(body, np.zeros(16, np.int8), grid=4, block=64) == expected
