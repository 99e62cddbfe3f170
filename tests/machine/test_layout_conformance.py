import gzip
import json

import numpy as np
import pytest

import simgpu
from simgpu.machine.matrix import find_instruction, instructions_of
from simgpu.machine.targets import find_target
from tests.support import SHARED

pytestmark = pytest.mark.conformance


def records(name):
    with gzip.open(SHARED / "conformance/layouts" / f"{name}.json.gz") as file:
        return json.load(file)


@pytest.mark.parametrize("target", ["gfx908", "gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1200"])
def test_every_layout_matches(target):
    witness = records(target)
    assert {each["instruction"] for each in witness} == {each.mnemonic for each in instructions_of(find_target(target))}
    for record in witness:
        name, types = record["instruction"], record["types"]
        found = find_instruction(name, find_target(target))
        assert (found.m, found.n, found.k, found.blocks) == tuple(record[key] for key in ("m", "n", "k", "blocks"))
        for operand in record.keys() & {"A", "B", "D", "scale_A", "scale_B"}:
            layout = simgpu.layout(name, operand, target=target, wave=record["wave"], dtype=types.get(operand))
            expected = [[place or [-1] * 3 for place in lane] for lane in record[operand]]
            np.testing.assert_array_equal(layout.coords, expected, err_msg=f"{operand} of {name}")
