"""`simgpu exec` itself: statuses, signals, and what it leaves behind."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from simgpu.drivers import records
from simgpu.drivers.launcher import Launcher, Loaded
from simgpu.drivers.options import Options
from simgpu.drivers.summary import Summary
from simgpu.errors import InputError
from simgpu.frontends.source import Source
from simgpu.runtime.executable import Settings
from simgpu.runtime.loading import executable_in
from simgpu.trace.trace import read_trace
from tests.support import simgpu_command

FILL = """define amdgpu_kernel void @fill(ptr addrspace(1) %out) {
  %tid = call i32 @llvm.amdgcn.workitem.id.x()
  %at = getelementptr i32, ptr addrspace(1) %out, i32 %tid
  store i32 %tid, ptr addrspace(1) %at
  ret void
}"""


def fill(launcher, elements):
    kernel = Loaded(executable_in(Source("fill.ll", FILL), "gfx942", None, None), FILL.encode(), "fill", "BLOCK=8")
    return launcher.launch(kernel, [np.zeros(elements, np.int32)], Settings(block=8))


def summary_of(options):
    return Summary(options, records.read(options.folder))


def shell(script, *options):
    return simgpu_command("exec", "--target", "MI300X", *options, "--", "sh", "-c", script)


def logging(event, **fields):
    """A shell command that adds a record to the run's log."""
    return f"echo '{json.dumps({'event': event, 'process': 1} | fields)}' >> $SIMGPU_EXEC/records.jsonl"


FINDING = {"kind": "race", "message": "m", "count": 1, "advice": "", "place": "a.py:3", "sites": []}


@pytest.mark.parametrize(
    ("script", "status", "said"),
    [
        ("true", 0, "No kernel was launched"),
        ("exit 7", 7, "0 launches"),
        ("kill -KILL $$", 137, "0 launches"),
        (logging("failure", findings=[FINDING]), 1, "a.py:3: race: m"),
        (logging("failure", findings=[FINDING]) + "; exit 5", 5, "The program is wrong: 1 finding."),
        (logging("failure", error="no textures"), 2, "error: no textures"),
        ("rm -r $SIMGPU_EXEC", 2, "the verdict is lost"),
        (logging("started", launch=4, kernel="k"), 0, "Launch 4 of k was still running"),
    ],
)
def test_the_status_is_the_commands_unless_that_hides_a_failure(script, status, said, tmp_path):
    outcome = shell(script, "--json", tmp_path / "run.json")
    assert outcome.status == status and said in outcome.err
    assert "lost" in said or json.loads((tmp_path / "run.json").read_text())["target"] == "mi300x"


def test_mistakes_are_refused_before_the_command_starts(tmp_path):
    (rules := tmp_path / "rules").write_text("# known\nrase:kernel\n")
    for options, cause in [
        (["--suppress", rules], "rules:2:"),
        (["--json", tmp_path / "no" / "run.json"], "its folder does not exist"),
        (["--traces", rules], "cannot keep traces there"),
        (["--target", "gfx1"], "unknown target"),
    ]:
        outcome = shell(f"touch {tmp_path}/ran", *options)
        assert outcome.status == 2 and cause in outcome.err
    assert not (tmp_path / "ran").exists()
    assert "no-such-program: cannot run it" in simgpu_command("exec", "--target", "gfx942", "no-such-program", "-x").err


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_a_signal_ends_the_command_and_leaves_nothing(number):
    command = [
        sys.executable,
        "-m",
        "simgpu",
        "exec",
        "--target",
        "gfx942",
        "sh",
        "-c",
        "echo $SIMGPU_EXEC; exec sleep 60",
    ]
    if signal.getsignal(number) == signal.SIG_IGN:
        pytest.skip("the tests were started with this signal ignored")
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as run:
        folder = Path(run.stdout.readline().strip())
        assert folder.stat().st_mode & 0o777 == 0o700
        time.sleep(0.5 * (number == signal.SIGKILL))  # until the janitor knows of the command
        run.send_signal(number)
        _, said = run.communicate(timeout=30)  # the pipes close only once the command has ended too
    if number != signal.SIGKILL:
        assert run.returncode == 128 + number and "0 launches" in said
    deadline = time.monotonic() + 30
    while folder.exists() and time.monotonic() < deadline:
        time.sleep(0.01)
    assert not folder.exists()


def test_a_finding_is_printed_at_once_and_summed_up(tmp_path, capsys):
    options = Options(str(tmp_path), "gfx942", traces=str(tmp_path / "kept"))
    launcher = Launcher(options)
    assert [len(fill(launcher, elements).findings) for elements in (8, 7, 6)] == [0, 1, 1]
    printed = capsys.readouterr().err
    assert printed.startswith("fill.ll:4: out-of-bounds") and "in fill (BLOCK=8), launch 2" in printed
    summary = summary_of(options)
    assert summary.verdict == "wrong" and summary.launches == {"fill": 3}
    assert [(each.launch, each.process) for each in summary.failures] == [(2, os.getpid()), (3, os.getpid())]
    assert summary.lines()[-2].endswith("[fill], 2 times")
    assert read_trace(summary.failures[0].trace)


def test_suppressed_findings_are_counted(tmp_path):
    options = Options(str(tmp_path), "gfx942", suppress="out-of-bounds:fill")
    assert not fill(Launcher(options), 7).findings
    assert summary_of(options).lines()[-1] == "No faults found, apart from 1 suppressed."


def test_a_launch_that_is_refused_fails_the_run_though_the_program_ignores_it(tmp_path):
    options = Options(str(tmp_path), "gfx942")
    kernel = Loaded(executable_in(Source(None, FILL), "gfx942", None, None), FILL.encode(), "fill")
    with pytest.raises(InputError):
        Launcher(options).launch(kernel, [], Settings(block=8))
    assert summary_of(options).verdict == "not run"


def test_replay_refuses_a_folder_that_holds_no_whole_launch(tmp_path):
    assert "launch.json: cannot read it" in simgpu_command("replay", tmp_path).err
    (tmp_path / "launch.json").write_text('{"format": 1')
    assert "is damaged" in simgpu_command("replay", tmp_path).err


def test_a_record_that_was_cut_short_spoils_no_other(tmp_path):
    (tmp_path / "records.jsonl").write_text('\n{"event": "remark", "te')
    records.append(str(tmp_path), "remark", text="whole")
    assert list(summary_of(Options(str(tmp_path), "gfx942")).remarks) == ["whole"]


def test_an_index_replaces_an_earlier_one_but_no_page_of_the_users(tmp_path):
    (tmp_path / "index.html").write_text("mine")
    for script in "true", logging("failure", findings=[FINDING]):
        assert f"listed in {tmp_path}/index-2.html" in shell(script, "--traces", tmp_path).err
    assert "a.py:3: race: m" in (tmp_path / "index-2.html").read_text()
    assert (tmp_path / "index.html").read_text() == "mine"
