"""The cache of compiled routines, which must do no harm whatever becomes of it."""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

from simgpu.engine.native.routines.calls import PACKAGES
from simgpu.numerics import codegen
from simgpu.numerics.simd import I32
from tests.support import ROOT

_numbers = count(1)


def add(arguments, number):
    arguments[0].builder.ret((arguments[0] + number).to(I32).ir)


@pytest.fixture
def routine(tmp_path, monkeypatch):
    monkeypatch.setenv("SIMGPU_CACHE_DIR", str(tmp_path / "cache"))
    return codegen.Routine(add, (next(_numbers),))


def works(routine):
    return codegen.compiled(routine)(1000, 0, 0) == 1000 + routine.parameters[0]


def left_by_another_process(routine):
    path = codegen._path(routine)
    path.parent.mkdir(exist_ok=True)
    code = codegen._compile(routine, path.stem)
    path.write_bytes(codegen._seal(path, code) + code)
    return path


def test_what_is_compiled_is_kept(routine):
    assert not codegen.is_compiled(routine) and works(routine) and codegen._read(codegen._path(routine))


def test_what_is_kept_is_not_compiled_again(routine, monkeypatch):
    left_by_another_process(routine)
    monkeypatch.setattr(codegen, "_compile", None)
    assert works(routine)


@pytest.mark.parametrize(
    "damage",
    [lambda _: b"", lambda old: old[:-50], lambda old: old[:100] + b"\xff" * 50 + old[150:], lambda old: old * 2],
)
def test_a_damaged_file_is_replaced(routine, damage):
    path = left_by_another_process(routine)
    path.write_bytes(damage(path.read_bytes()))
    assert works(routine) and codegen._read(path)


def test_the_file_of_another_routine_is_not_taken_for_its_own(routine):
    left_by_another_process(routine._replace(parameters=(-1,))).rename(codegen._path(routine))
    assert works(routine)


@pytest.mark.skipif(not hasattr(os, "getuid"), reason="it needs users")
def test_another_users_file_is_not_run(routine, monkeypatch):
    path = left_by_another_process(routine)
    monkeypatch.setattr(os, "getuid", lambda: path.stat().st_uid + 1)
    assert codegen._read(path) is None


def test_a_cache_that_cannot_be_written_costs_only_time(routine, tmp_path):
    (tmp_path / "cache").write_text("a file is in the way")
    assert works(routine)


@pytest.mark.skipif(not hasattr(os, "getuid"), reason="it needs users")
def test_a_user_with_no_home_has_no_cache(routine, monkeypatch, tmp_path):
    for name in "SIMGPU_CACHE_DIR", "XDG_CACHE_HOME", "HOME":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(os, "getuid", lambda: 2**31 - 5)
    monkeypatch.chdir(tmp_path)
    assert not codegen.is_compiled(routine) and works(routine) and not os.listdir()


def test_routines_import_only_from_the_packages_that_their_files_are_named_after():
    """Or a release that changes some constant would run the machine code of the last one."""
    files = [*ROOT.glob("simgpu/*/native/routines/*.py")]
    imported = {name for file in files for name in re.findall(r"^from simgpu\.(\w+)", file.read_text(), re.MULTILINE)}
    assert files and imported <= {*codegen._FOUNDATIONS, *PACKAGES}


def test_threads_may_ask_for_one_routine_together(routine):
    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(works, [routine] * 8))


def test_another_cpu_has_files_of_its_own(routine, monkeypatch):
    own, (triple, *_) = codegen._path(routine), codegen._host()
    monkeypatch.setattr(codegen, "_host", lambda: (triple, "another", ""))
    assert codegen._path(routine) != own
