"""Each bug is reported at its line. This file runs under `simgpu exec`."""

import re
import runpy
import shutil

import pytest

from simgpu import KernelFault
from tests.drivers.triton import bugs


@pytest.mark.parametrize("name", bugs.BUGS)
def test_fails_at_its_line(name):
    kernel = getattr(bugs, f"{name}_kernel")
    lines = enumerate(kernel.raw_src, kernel.starting_line_number)
    [(line, kind)] = [(number, mark[1]) for number, text in lines if (mark := re.search(r"# ([\w-]+)$", text))]
    with pytest.raises(KernelFault) as fault:
        bugs.BUGS[name]()
    assert (kind, f"bugs.py:{line}") in [(each.kind, each.source) for each in fault.value.findings]


def test_fails_in_each_copy_of_a_file_under_its_own_name(tmp_path):
    for name in ("first.py", "second.py"):
        with pytest.raises(KernelFault) as fault:
            runpy.run_path(shutil.copy(bugs.__file__, tmp_path / name).as_posix())["missing_mask"]()
        assert fault.value.findings[0].source.startswith(name)
