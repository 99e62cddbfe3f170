"""The registers and the pending loads of machine code."""

import json
import re

import numpy as np
import pytest

from simgpu.trace import archive
from tests.amdgcn.kernels import assembled
from tests.corpus import Case
from tests.support import SHARED, simgpu_command
from tests.trace.page import runs


def registers_in(value):
    """Each VGPR, AGPR or SGPR of a value, with its `[wave, lane]` words."""
    found = re.fullmatch(r"([vas])\[?(\d+)(:\d+\])?", value.name)
    if found and value.element != "i1":
        words = np.ascontiguousarray(value.bits).view(np.uint32)
        yield from (((found[1], int(found[2]) + at), words[..., at]) for at in range(words.shape[2]))


def reads_that_follow_a_write(path):
    """Asserts that each gives what was written, in all lanes, and counts them."""
    held, count = {}, 0
    for operation in archive.read(path).workgroups[0].operations:
        waves = np.flatnonzero(operation.instruction.waves)
        for register, words in (each for value in operation.instruction.operands for each in registers_in(value)):
            for wave in (wave for wave in waves if (register, wave) in held):
                assert (words[wave] == held[register, wave]).all(), (operation.line, register)
                count += 1
        if any(value.element == "i1" and value.name != "scc" for value in operation.values):  # a mask in SGPRs
            held = {key: words for key, words in held.items() if key[0][0] != "s"}
        written = (each for value in operation.values for each in registers_in(value))
        held |= {(register, wave): words[wave] for register, words in written for wave in waves}
    return count


def test_a_register_is_read_as_it_was_written(tmp_path):
    runs.code_object(tmp_path / "run.trace")
    assert reads_that_follow_a_write(tmp_path / "run.trace") > 30


@pytest.mark.conformance
def test_so_it_is_in_a_real_matmul(tmp_path):
    case, path = Case(SHARED / "corpus/iree-gfx942-matmul-f16-unaligned"), tmp_path / "run.trace"
    case.load("kernel.hsaco.gz").launch(*case.arguments(), **case.sizes, only_workgroups=[0], check=False, trace=path)
    assert reads_that_follow_a_write(path) > 500


def test_a_load_is_pending_only_in_the_waves_that_issued_it(tmp_path):
    body = """s_load_dwordx2 s[4:5], s[0:1], 0
        v_readfirstlane_b32 s6, v0
        s_waitcnt lgkmcnt(0)
        s_cmp_eq_u32 s6, 0
        s_cbranch_scc1 joined
        global_load_dword v1, v0, s[4:5]
    joined:
        s_waitcnt vmcnt(0)
        s_nop 0"""
    assembled(body, arguments="p").launch(np.zeros(64, np.int32), grid=1, block=128, trace=tmp_path / "run.trace")
    said = simgpu_command("trace", "show", tmp_path / "run.trace", "--line", "9-10", "--json").out
    found = {
        (each["line"], wave["wave"]): wave["pending"]
        for each in json.loads(said)["executions"]
        for wave in each["waves"]
    }
    load = {"line": 7, "registers": "v1", "wait": "s_waitcnt vmcnt(0)"}
    assert found == {(9, 0): [], (9, 1): [load], (10, 0): [], (10, 1): []}
