import json
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from simgpu.machine.targets import find_target
from simgpu.verify.cases import Case, verify_case
from simgpu.verify.iree import pass_log
from tests.lowering import sources
from tests.support import simgpu_command

TWO_DISPATCHES = """
func.func @main(%x: tensor<?xf32>, %scale: f32) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %length = tensor.dim %x, %c0 : tensor<?xf32>
  %empty = tensor.empty(%length) : tensor<?xf32>
  %roots = flow.dispatch.region -> (tensor<?xf32>{%length}) {
    %each = linalg.map { math.sqrt } ins(%x : tensor<?xf32>) outs(%empty : tensor<?xf32>)
    flow.return %each : tensor<?xf32>
  }
  %scaled = linalg.map ins(%roots : tensor<?xf32>) outs(%empty : tensor<?xf32>) (%root: f32, %unused: f32) {
    %product = arith.mulf %root, %scale : f32
    linalg.yield %product : f32
  }
  return %scaled : tensor<?xf32>
}
"""


@pytest.fixture
def source(tmp_path):
    (tmp_path / "matmul.mlir").write_text(sources.matmul(5, 7, 9))
    return tmp_path / "matmul.mlir"


def test_a_row_for_each_stage(source):
    outcome = simgpu_command("verify", source, "--target", "gfx1100", "--json")
    report = json.loads(outcome.out)
    assert (outcome.status, report["verdict"], report["first_bad_pass"]) == (0, "right", None)
    assert [row["pass"] for row in report["stages"]][:2] == ["bufferize", "select-config"]
    assert all(0 < row["share_of_bound"] <= 1 for row in report["stages"])
    assert report["stages"][-1]["fidelity"] == ["exact"]


def test_a_refused_command_still_gives_json(source):
    outcome = simgpu_command("verify", source, "--target", "gfx9", "--json")
    report = json.loads(outcome.out)
    assert (outcome.status, report["verdict"]) == (2, "not run")
    assert "unknown target 'gfx9'" in report["error"]


def test_a_source_that_bounds_nothing_is_not_called_right(source):
    source.write_text(sources.matmul(5, 7, 9).replace("outs(%c :", "outs(%c_empty :"))
    assert simgpu_command("verify", source, "--target", "gfx942").status == 2


@pytest.mark.parametrize(
    ("body", "types"),
    [
        ("shli %x0, %x1 : i32", ("i32", "i32", "i32")),
        ("muli %x0, %x1 overflow<nsw> : i8", ("i8", "i8", "i8")),
        ("subi %x0, %x1 overflow<nuw> : i8", ("i8", "i8", "i8")),
        ("divsi %x0, %x1 : i8", ("i8", "i8", "i8")),
        ("fptoui %x0 : f32 to i8", ("f32", "i8")),
        ("truncf %x0 : f32 to f8E8M0FNU", ("f32", "f8E8M0FNU")),
    ],
)
def test_no_pass_is_blamed_for_inputs_that_the_source_does_not_take(body, types):
    report = verify_case(Case("", sources.elementwise((900,), f"%r = arith.{body}", types[:-1], types[-1]), "gfx942"))
    assert report.verdict == "right", report.summary
    assert bool(report.histories[0].caveats) == ("nuw" in body)  # the others have inputs that are checked in full


def test_an_iree_that_knows_only_the_old_flag_for_the_target(tmp_path, monkeypatch):
    (tool := tmp_path / "iree-compile").write_text(
        """#!/bin/sh
        case "$*" in *rocm-target*) echo "Unknown command line argument '--iree-rocm-target=x'" >&2; exit 1;; esac
        echo "$*" >&2"""
    )
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "--iree-hip-target=gfx942" in pass_log("", find_target("gfx942"), [])


def test_iree_on_two_dispatches_with_push_constants(tmp_path):
    (tmp_path / "two.mlir").write_text(TWO_DISPATCHES)
    outcome = simgpu_command("verify", tmp_path / "two.mlir", "--compiler=iree", "--iree-rocm-target=gfx90a", "--json")
    report = json.loads(outcome.out)
    assert outcome.status == 0, report["summary"]
    ends = {row["kernel"]: row["verdict"] for row in report["stages"] if row["pass"] == "ConvertToROCDLPass"}
    assert list(ends.values()) == ["right", "right"]
    assert [row["pass"] for row in report["stages"] if row["stage"] is None] == ["LLVM IR", "machine code"] * 2
    assert {row["verdict"] for row in report["stages"]} == {"right"}  # before the constants are packed, too


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--target=gfx942", "--iree-nothing=1"], "only with --compiler iree"),
        (["--target=gfx942", "--compiler=iree", "--iree-nothing=1"], "Unknown command line argument"),
        (["--target=gfx942", "--compiler=iree", "--iree-rocm-target", "gfx90a"], "the flags compile for gfx90a"),
        (["--target=gfx942", "--compiler=iree", "--data-tiled"], "do not apply to IREE"),
        (["--target=gfx1"], "gfx1"),
        ([], "give a source and a target"),
    ],
)
def test_refusals(source, options, message):
    outcome = simgpu_command("verify", source, *options)
    assert outcome.status == 2
    assert message in outcome.err


def test_many_cases_in_processes_with_junit(source, tmp_path):
    junit, missing = tmp_path / "junit.xml", tmp_path / "<missing>\x01.mlir"
    outcome = simgpu_command("verify", source, missing, "--target=gfx942,gfx1201", "-j1", "--junit", junit, "--json")
    assert outcome.status == 2
    assert [case["verdict"] for case in json.loads(outcome.out)["cases"]] == ["right", "right", "not run", "not run"]
    assert "[2/2]" in outcome.err
    suite = ElementTree.parse(junit).getroot()[0]
    assert (suite.get("tests"), suite.get("errors"), suite.get("failures")) == ("4", "2", "0")
    assert [len(case) for case in suite] == [0, 0, 1, 1]


def test_on_a_dask_cluster(source):
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None, "scheduler_port": 0}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **local) as cluster:
        outcome = simgpu_command("verify", source, "--target=gfx942,gfx90a", "--scheduler", cluster.scheduler_address)
        assert cluster.scheduler.n_tasks == 2
    assert outcome.status == 0, outcome.out + outcome.err


def test_help_imports_nothing_heavy():
    script = "import sys, simgpu.cli, simgpu.testing.plugin; print({'numpy', 'numba', 'hypothesis'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"
