"""The index of a program's run. `page/test_using.py` follows its links."""

import os

from simgpu.drivers.index import write_index
from simgpu.drivers.launcher import Launcher
from simgpu.drivers.options import Options
from tests.drivers.test_exec import fill, summary_of


def test_a_trace_that_is_gone_costs_only_its_own_page(tmp_path):
    options = Options(str(tmp_path), "gfx942", traces=str(tmp_path))
    fill(Launcher(options), 7)
    summary = summary_of(options)
    os.remove(summary.failures[0].trace)
    text = write_index(tmp_path, ["program"], summary).read_text()
    assert "fill.ll:4: out-of-bounds" in text and "Its trace has no page" in text and "Open it" not in text


def test_what_was_suppressed_is_said(tmp_path):
    options = Options(str(tmp_path), "gfx942", suppress="out-of-bounds:fill")
    fill(Launcher(options), 7)
    text = write_index(tmp_path, ["program"], summary_of(options)).read_text()
    assert "suppressed: out-of-bounds at fill.ll:4 in fill, 1 time" in text
