"""The count of the opcodes that run."""

import gzip
import json
import random
import re

import pytest

from simgpu.errors import InputError
from simgpu.frontends.amdgcn.decoder import decode
from simgpu.frontends.amdgcn.lifter import Lifter
from simgpu.frontends.amdgcn.mode import ModeRegister
from simgpu.frontends.amdgcn.registry import lift
from simgpu.frontends.amdgcn.support import support_on
from simgpu.machine.encodings import encodings_of
from simgpu.machine.targets import find_target
from simgpu.program.geometry import Geometry
from simgpu.program.inputs import Inputs
from simgpu.program.location import Location
from tests.amdgcn.words import random_code
from tests.support import SHARED, simgpu_command

TARGETS = ["gfx908", "gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201"]


@pytest.mark.parametrize("name", TARGETS)
def test_nearly_all_opcodes_run(name):
    support = support_on(find_target(name))
    assert len(support.running) >= 0.95 * support.total


def test_the_command_lists_what_does_not_run():
    assert "v_screen_partition_4se_b32" in simgpu_command("targets", "MI300X", "--opcodes").out
    (report,) = json.loads(simgpu_command("targets", "gfx1100", "--opcodes", "--json").out)
    assert "v_illegal" in report["missing"] and "v_dual_mov_b32" in report["running"]
    assert not any(name.startswith(("image_", "v_interp")) for name in report["missing"])


@pytest.mark.parametrize("name", ["gfx90a", "gfx950", "gfx1100", "gfx1201"])
def test_a_vector_opcode_that_is_counted_does_lift(name):
    """In one of its forms, with random operands. Only its modifiers may be refused, and none may crash."""
    target, choices = find_target(name), random.Random(0)
    wave, encodings = target.default_wave, encodings_of(target)

    def lifts(mnemonic):
        build = Lifter(target, Inputs(Geometry((wave, 1, 1), wave)), Location(1, mnemonic), observed=True)
        build.mode = ModeRegister(0xC0)
        try:
            lift(build, decode(random_code(choices.choice(encodings.forms(mnemonic)), target, choices), target, wave))
        except InputError:
            return False
        return True

    vector = [mnemonic for mnemonic in support_on(target).running if mnemonic.startswith("v_")]
    assert not [mnemonic for mnemonic in vector if not any(lifts(mnemonic) for _ in range(2000))]


@pytest.mark.conformance
def test_all_that_real_libraries_use_runs():
    counts = json.loads(gzip.decompress((SHARED / "conformance/machine-code/mnemonic-counts.json.gz").read_bytes()))
    for name, census in (each for by_target in counts.values() for each in by_target.items()):
        used = {re.sub("(_e32|_e64|_sdwa|_dpp)+$", "", mnemonic) for mnemonic in census["objects_using"]}
        assert used <= set(support_on(find_target(name)).running)
