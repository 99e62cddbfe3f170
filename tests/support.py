"""What many tests need: where things are, the command line, and real IREE."""

import contextlib
import io
import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple
from unittest import mock

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


def simgpu_command(*arguments):
    """Runs the command line in this process, which spares each test the imports."""
    from simgpu.cli import main

    out, err, status = io.StringIO(), io.StringIO(), 0
    argv = ["simgpu", *map(str, arguments)]
    with mock.patch.object(sys, "argv", argv), contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            main()
        except SystemExit as exit:
            if exit.__cause__:  # a bug of simgpu's own
                raise exit.__cause__ from None
            status = exit.code or 0
    # Whether it had to compile depends on which tests ran before.
    return Outcome(status, out.getvalue(), re.sub(r"Compiling simgpu's inner loops.*\n", "", err.getvalue()))


def iree(tool, *arguments, text=None):
    """Runs `iree-opt` or `iree-compile`, with `text` as its standard input."""
    from iree.compiler.tools.binaries import find_tool

    done = subprocess.run([find_tool(tool), *map(str, arguments)], input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
    return done
