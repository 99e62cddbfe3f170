"""Scalar instructions against another emulator's results."""

import gzip
import json

import pytest

from simgpu.frontends.amdgcn.decoder import decode
from simgpu.machine.targets import find_target
from tests.amdgcn.wave import run
from tests.support import SHARED

pytestmark = pytest.mark.conformance

FLUSHING_F32 = 0x3C0


@pytest.mark.parametrize("name", ["gfx950", "gfx1201"])
def test_every_row(name):
    target, wrong = find_target(name), []
    rows = json.loads(gzip.decompress((SHARED / "conformance/machine-code/emulator-rows.json.gz").read_bytes()))
    for case in (each for each in rows[name]["instructions"] if each["text"].startswith("s_")):
        instruction = decode(bytes.fromhex(case["code"]), target, target.default_wave)
        for row in range(len(next(iter(case["after"].values())))):
            before, expected = (
                {key: int(bits[row], 16) for key, bits in case[side].items()} for side in ("before", "after")
            )
            after = run(instruction, target, before, mode=FLUSHING_F32, constant=row % 2)
            kept = 0xFFFF if case.get("low_half") else -1
            if any((after[register] ^ bits) & kept for register, bits in expected.items()):
                wrong.append((case["text"], before, expected))
    assert wrong == []
