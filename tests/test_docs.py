"""Runs the examples of each page in order, in a scratch folder.

A `console` block's commands must exit 0, or as their `# exit N` says, and print the lines shown (`...` elides).
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.drivers.hip.build import CAN_BUILD, build
from tests.drivers.hip.running import HAS_HIP
from tests.drivers.triton.programs import fits
from tests.support import ROOT, simgpu_command

PAGES = [
    ROOT / "README.md",
    ROOT / "CHANGELOG.md",
    *sorted(ROOT.glob("docs/*.md")),
    *sorted(ROOT.glob("traces/**/*.md")),
]
BLOCK = re.compile(r"^```(python|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)
NEEDS = {"/double": fits, "hipcc": lambda: CAN_BUILD, "--device=hip": lambda: HAS_HIP}  # by a word of the session


def run(command):
    words = shlex.split(command, comments=True)
    if words[0] == "simgpu" and not {"exec", "|", ">", "2>", "<", "&&"} & set(words):
        status, out, err = simgpu_command(*words[1:])
        return status, out + err
    if words[0] == "hipcc":  # clang plays its part
        *flags, target, source, _, output = words[1:]
        build(source, target.removeprefix("--offload-arch="), output, *flags)
        return 0, ""
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(command, shell=True, env=environment, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


def check_session(session):
    for step in re.split(r"^\$ ", session.replace("\\\n", ""), flags=re.MULTILINE)[1:]:
        command, *shown = step.splitlines()
        status, output = run(command)
        stated = re.search(r"# exit (\d)$", command)
        assert status == (int(stated[1]) if stated else 0), f"{command}\n{output}"
        for line in shown:
            pattern = ".*".join(re.escape(part.strip()) for part in line.split("..."))
            assert re.search(pattern, output), f"{command}\ndoes not print: {line}\n{output}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_page(page, tmp_path, monkeypatch):
    text = page.read_text(encoding="utf-8")
    for link in re.findall(r"\]\((?!https?:|#)([^)#]+)", re.sub(r"(?ms)^```.*?^```", "", text)):
        assert (page.parent / link).exists(), link
    for folder in ("examples", "traces"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for language, block in BLOCK.findall(text):
        if language == "python":
            exec(compile(block, f"<{page.name}>", "exec"), names)
        elif all(is_here() for word, is_here in NEEDS.items() if word in block):
            check_session(block)


def test_the_readme_lists_every_page():
    linked = set(re.findall(r"\]\((docs/[\w-]+\.md)\)", (ROOT / "README.md").read_text(encoding="utf-8")))
    assert linked == {f"docs/{page.name}" for page in ROOT.glob("docs/*.md")}
