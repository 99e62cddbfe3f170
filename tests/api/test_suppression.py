"""Findings that the user waives are counted, and waive nothing else."""

import json
import re

import numpy as np
import pytest

import simgpu
from simgpu.runtime.suppression import KINDS
from tests import kernels
from tests.support import ROOT, simgpu_command

EXAMPLE = ROOT / "examples/unwritten_halo.mlir"


def launch(*rules):
    return simgpu.load(EXAMPLE).launch(np.ones(64, np.float32), np.zeros(64, np.float32), suppress=rules)


NAME = re.search(r"func @(\w+)", EXAMPLE.read_text())[1]


@pytest.mark.parametrize(
    "rule",
    [
        "uninitialized",
        "*",
        f"uninitialized:{NAME}",
        f"*:{NAME[:2]}*:19",
        "uninit*:*:10-19",
        "* : * : unwritten_halo.mlir:19",
    ],
)
def test_a_rule_that_fits(rule):
    run = launch("race", rule)
    assert [(each.kind, each.line) for each in run.suppressed] == [("uninitialized", 19)]


@pytest.mark.parametrize(
    "rule", ["race", "uninitialized:other", "uninitialized:*:18", "*:*:20-30", "*:*:other.mlir:19"]
)
def test_a_rule_that_does_not(rule):
    with pytest.raises(simgpu.KernelFault) as fault:
        launch(rule)
    assert (len(fault.value.findings), fault.value.suppressed) == (1, [])


@pytest.mark.parametrize("rules", ["race", [3], ["races"], [""], ["race:k:here"], ["deadlock"], None])
def test_a_rule_that_makes_no_sense(rules):
    with pytest.raises(simgpu.InputError, match=r"suppress|place"):
        simgpu.load(EXAMPLE).launch(np.ones(64, np.float32), np.zeros(64, np.float32), suppress=rules)


def test_a_waived_finding_hides_no_other_and_no_refusal():
    stray = "%x = memref.load %m[%c4] : memref<4xi32>"
    with pytest.raises(simgpu.KernelFault, match="1 suppressed") as fault:
        body = f"{stray}\n{stray.replace('%x', '%y')}"
        kernels.launch("%m: memref<4xi32>", body, np.zeros(4, np.int32), suppress=["out-of-bounds:kernel:2"])
    assert [each.line for each in fault.value.findings + fault.value.suppressed] == [3, 2]
    (frozen := np.zeros(4, np.int32)).flags.writeable = False
    with pytest.raises(simgpu.InputError, match="read-only"):
        body = f"{stray}\nmemref.store %x, %m[%c0] : memref<4xi32>"
        kernels.launch("%m: memref<4xi32>", body, frozen, suppress=["out-of-bounds"])


def test_the_command_line_counts_them(tmp_path):
    (rules := tmp_path / "known.txt").write_bytes("\ufeff# known\r\n\r\nuninitialized:*:19  # padding\r\n".encode())
    outcome = simgpu_command("run", EXAMPLE, "--suppress", rules)
    assert outcome.status == 0
    assert "suppressed: uninitialized at line 19" in outcome.out and "apart from 1 suppressed" in outcome.out
    report = json.loads(simgpu_command("run", EXAMPLE, "--suppress", rules, "--json").out)
    assert (report["findings"], [each["line"] for each in report["suppressed"]]) == ([], [19])
    rules.write_text("race\nraces\n")
    outcome = simgpu_command("run", EXAMPLE, "--suppress", rules)
    assert outcome.status == 2 and "known.txt:2:" in outcome.err


def test_every_kind_in_the_docs_can_be_waived_but_a_deadlock():
    documented = re.findall(r"^\| `([a-z-]+)` \|", (ROOT / "docs/checks.md").read_text(), re.MULTILINE)
    assert set(documented) - {"kind", "deadlock"} == set(KINDS)
