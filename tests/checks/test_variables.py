"""Device variables, as clang declares `__device__` and `__constant__` ones."""

import numpy as np
import pytest

import simgpu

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
