"""Runs a command under `simgpu exec`, in a process of its own."""

import json
import platform
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

HAS_HIP = (sys.platform, platform.machine()) == ("linux", "x86_64")
needs_linux = pytest.mark.skipif(not HAS_HIP, reason="HIP runs only on Linux for x86-64")
EXEC = [sys.executable, "-m", "simgpu", "exec"]


def executed(*command, target="gfx942", options=(), **details):
    """The finished process, with the summary's JSON as `summary`."""
    with tempfile.TemporaryDirectory() as folder:
        words = [*EXEC, "--target", target, "--json", f"{folder}/summary.json", *options, "--", *command]
        done = subprocess.run(words, capture_output=True, text=True, timeout=600, **details)
        done.summary = json.loads(Path(folder, "summary.json").read_text())
    return done
