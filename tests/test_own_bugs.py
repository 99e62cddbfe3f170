"""A bug of ours is reported as ours, never as the user's or as a stage that was not run."""

import sys

import pytest

import simgpu
from simgpu.cli import main
from simgpu.ir.mlir import upgrades
from simgpu.lowering.builder import Builder
from simgpu.verify.reference.evaluator import MEANINGS
from tests.support import ROOT, simgpu_command

LAYER = ROOT / "examples/linear_layer.mlir"
NEGATION = "func.func @f(%x: f32) -> f32 {\n%y = arith.negf %x : f32\nreturn %y : f32\n}"


def typo(*_, **__):
    return {}["tpyo"]


def test_in_a_meaning(replace_meaning, tmp_path, monkeypatch, capsys):
    replace_meaning("arith.negf", typo)
    with pytest.raises(simgpu.InternalError, match=r"bug in simgpu.*tpyo.*arith.negf on line 2"):
        simgpu.parse(NEGATION, target="gfx942").launch(1.0)
    (path := tmp_path / "f.mlir").write_text(NEGATION)
    monkeypatch.setattr(sys, "argv", ["simgpu", "run", str(path), "--target", "gfx942"])
    with pytest.raises(SystemExit) as exit:
        main()
    error = capsys.readouterr().err
    assert exit.value.code == 2 and "in typo" in error and "error: this is a bug in simgpu" in error


def test_in_the_reader(monkeypatch):
    monkeypatch.setitem(upgrades._UPGRADES, "arith.negf", typo)
    with pytest.raises(simgpu.InternalError, match="tpyo"):
        simgpu.parse(NEGATION, target="gfx942")


def test_in_the_compiler(monkeypatch):
    monkeypatch.setattr(Builder, "into", typo)
    with pytest.raises(simgpu.InternalError, match="tpyo"):
        simgpu.compile(LAYER, target="gfx942")


def test_in_the_reference(monkeypatch):
    monkeypatch.setitem(MEANINGS, "linalg.fill", typo)
    with pytest.raises(simgpu.InternalError, match=r"tpyo.*linalg.fill"):
        simgpu_command("verify", LAYER, "--target", "gfx942")
