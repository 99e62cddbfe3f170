"""Every pair of instructions that LLVM was shown: reported without what it put between them, and clean with it."""

import gzip
import json
import re
from functools import cache

import pytest

from simgpu.frontends.amdgcn import translation
from simgpu.program.geometry import Geometry
from simgpu.program.inputs import Inputs
from simgpu.program.steps import Require
from tests.amdgcn.kernels import assembled
from tests.support import SHARED

pytestmark = pytest.mark.conformance

TARGETS = ("gfx908", "gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201")
CALM = ["s_nop 15", "s_nop 3", "v_nop"]


@cache
def rows_of(target):
    return json.loads(gzip.decompress((SHARED / "conformance/machine-code/waits.json.gz").read_bytes()))[target]


def reported(lines, target):
    """The places among the lines that have a hazard or need a wait."""
    unified = {"next_free_vgpr": 512, "accum_offset": 256} if target in TARGETS[1:4] else {"next_free_vgpr": 256}
    frontend = assembled("\n".join(lines), target, "", **unified)._executable.frontend
    wave = frontend.stated_wave
    program = frontend.build(Inputs(Geometry((wave, 1, 1), wave)), observed=True, traced=False)
    checks = [step for step in program.steps if isinstance(step, Require) and step.kind == "missing-wait"]
    return {step.location.line - 2 for step in checks} | {each.note.line - 2 for each in program.hazards}


def variants(row):
    """Each with whether its last line is at fault."""
    *earlier, last = row["code"]
    padding = [] if row.get("spurious") else row["before_last"]
    yield [*earlier, *padding, last], False
    if padding:
        yield row["code"], True
    if padding and (nop := re.fullmatch(r"s_nop ([1-9]\d*)", padding[-1])):
        yield [*earlier, *padding[:-1], f"s_nop {int(nop[1]) - 1}", last], True


@pytest.mark.parametrize("target", TARGETS)
def test_counters_and_hazards(target):
    for row in (row for row in rows_of(target) if row["kind"] != "matrix"):
        for lines, is_wrong in variants(row):
            assert reported(lines, target) == ({len(lines) - 1} if is_wrong else set()), lines


@pytest.mark.parametrize("target", TARGETS)
def test_matrix_instructions(target, monkeypatch):
    monkeypatch.setattr(translation, "lift", lambda build, instruction: None)  # what they compute plays no part
    lines, expected = [], set()
    for row in (row for row in rows_of(target) if row["kind"] == "matrix"):
        for own, is_wrong in variants(row):
            lines += CALM + own
            expected |= {len(lines) - 1} if is_wrong else set()
    assert [lines[at - 2 : at + 1] for at in reported(lines, target) ^ expected] == []
