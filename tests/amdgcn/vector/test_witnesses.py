"""Single instructions, against what GPUs and another emulator gave."""

import gzip
import json
from collections import defaultdict

import pytest

from simgpu.frontends.amdgcn.decoder import decode
from simgpu.machine.targets import find_target
from tests.amdgcn.wave import run
from tests.support import SHARED

pytestmark = pytest.mark.conformance

EMULATOR_MODE = 0x3C0


def witnesses(name):
    path = SHARED / "conformance" / "machine-code" / f"{name}.json.gz"
    return json.loads(gzip.decompress(path.read_bytes())) if path.exists() else {}


def decoded(case, name):
    target = find_target(name)
    return decode(bytes.fromhex(case["code"]), target, target.default_wave)


def spelled(operand):
    return f"v[{operand.number}:{operand.number + operand.count - 1}]"


@pytest.mark.parametrize("case", witnesses("instruction-captures"), ids=lambda case: f"{case['target']} {case['text']}")
def test_captures(case):
    instruction, by_mode, wrong = decoded(case, case["target"]), defaultdict(list), []
    for row in case["rows"]:
        by_mode[int(row["mode"], 16)].append(row)
    for mode, rows in by_mode.items():
        columns = zip(*([int(bits, 16) for bits in row["sources"]] for row in rows))
        registers = {"v[6:7]": 0} | dict(zip(map(spelled, instruction.sources), map(list, columns)))
        after = run(instruction, case["target"], registers, mode=mode)
        wrong += [(row, f"{got:x}") for row, got in zip(rows, after["v[6:7]"]) if got != int(row["result"], 16)]
    assert not wrong


@pytest.mark.parametrize("target", ["gfx950", "gfx1201"])
def test_emulator_rows(target):
    cases = [case for case in witnesses("emulator-rows")[target]["instructions"] if "lanes" in case]
    assert len(cases) > 200
    assert not [case["text"] for case in cases if not agrees(case, target)]


def agrees(case, target):
    lanes, registers = case["lanes"], {}
    for name, values in case["before"].items():
        by_lane = dict(zip(lanes, (int(bits, 16) for bits in values)))
        registers[name] = (
            [by_lane.get(lane, 0) for lane in range(lanes[-1] + 1)]
            if name[0] == "v" and name[1].isdigit()
            else int(values[0], 16)
        )
    after = run(decoded(case, target), target, registers, mode=EMULATOR_MODE)
    known, listed = 0xFFFF if case.get("low_half") else 0xFFFFFFFF, sum(1 << lane for lane in lanes)
    for name, values in case["after"].items():
        wanted, got = [int(bits, 16) for bits in values], after[name]
        if isinstance(got, int):
            if (got ^ wanted[0]) & listed >> 32 * name.endswith(("1", "5", "_hi")):
                return False
        elif ((got[lanes] ^ wanted) & known).any():
            return False
    return True
