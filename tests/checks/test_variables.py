"""Device variables, as clang declares `__device__` and `__constant__` ones."""

import numpy as np
import pytest

import simgpu
from tests.amdgcn.binaries import compiled

BLANK = "externally_initialized global i32 0"


@pytest.mark.parametrize(
    ("definition", "update", "noted"),
    [
        (BLANK, "", True),
        ("externally_initialized constant i32 0", "", True),
        ("externally_initialized global i32 7", "", False),
        ("constant i32 0", "", False),
        (BLANK, "store i32 1, ptr addrspace(1) @scale", False),
    ],
)
@pytest.mark.parametrize("pointer", ["@scale", "%reloaded"])
def test_a_variable_that_only_the_host_would_fill_is_noted(definition, update, noted, pointer):
    text = f"""@scale = addrspace(1) {definition}
define amdgpu_kernel void @k(ptr addrspace(1) %out) {{
  %slot = alloca ptr addrspace(1), addrspace(5)
  store ptr addrspace(1) @scale, ptr addrspace(5) %slot
  %reloaded = load ptr addrspace(1), ptr addrspace(5) %slot
  %x = load i32, ptr addrspace(1) {pointer}
  store i32 %x, ptr addrspace(1) %out
  {update.replace("@scale", pointer)}
  ret void
}}"""
    notes = simgpu.parse(text, target="gfx942").launch(np.ones(1, np.int32)).notes
    assert [(note.kind, note.line, "@scale" in note.message) for note in notes] == [("unfilled", 6, True)] * noted


MODULE = """
@total = protected addrspace(1) externally_initialized global i32 7
@scale = protected addrspace(4) externally_initialized constant [2 x i32] [i32 1, i32 2]
define amdgpu_kernel void @count() {
  %by = load i32, ptr addrspace(4) getelementptr (i32, ptr addrspace(4) @scale, i32 1)
  %old = load i32, ptr addrspace(1) @total
  %new = add i32 %old, %by
  store i32 %new, ptr addrspace(1) @total
  ret void
}
define amdgpu_kernel void @read(ptr addrspace(1) %out) {
  %x = load i32, ptr addrspace(1) @total
  store i32 %x, ptr addrspace(1) %out
  ret void
}
"""


@pytest.fixture(params=["ir", "machine code"])
def count(request, tmp_path):
    path = tmp_path / "module"
    path.write_bytes(MODULE.encode() if request.param == "ir" else compiled("gfx942", program=MODULE))
    return simgpu.load(path, target="gfx942", entry="count")


def test_a_variable_lasts_and_is_shared_with_the_host_and_the_module(count):
    out = np.zeros(1, np.int32)
    count.launch(grid=1, block=1)
    count.variable("scale", np.int32)[1] = 100
    count.launch(grid=1, block=1)
    count.sibling("read").launch(out, grid=1, block=1)
    assert out[0] == count.variable("total", np.int32)[0] == 7 + 2 + 100


def test_replays_and_reruns_leave_a_variable_as_the_launch_did(count, tmp_path):
    count.launch(grid=1, block=1, trace=tmp_path / "a.trace")
    assert count.variable("total", np.int32)[0] == 9
    count.launch(grid=2, block=1, suppress=["race"])  # both read before either writes
    assert count.variable("total", np.int32)[0] == 11


def test_an_unknown_variable_is_refused_with_the_known_ones(count):
    with pytest.raises(simgpu.InputError, match=r"no variables of the module are called 'sum': choose among .*total"):
        count.variable("sum")


def test_a_memref_global_lasts():
    kernel = simgpu.parse(
        """memref.global "private" @total : memref<i32> = dense<3>
        func.func @double() {
          %total = memref.get_global @total : memref<i32>
          %x = memref.load %total[] : memref<i32>
          %y = arith.addi %x, %x : i32
          memref.store %y, %total[] : memref<i32>
          return
        }""",
        target="gfx942",
    )
    kernel.launch()
    kernel.launch()
    assert kernel.variable("total", np.int32).tolist() == [12]
