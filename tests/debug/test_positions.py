"""Source positions in hand-written debug information, and what is done with them."""

import os

import numpy as np
import pytest

import simgpu
from simgpu.frontends.source import Source
from simgpu.positions import MAX_SOURCE_BYTES, Position, SourceFiles, source_of
from simgpu.trace import archive
from tests.support import simgpu_command

KERNEL = """#early = loc("/work/kernel.py":21:4)
func.func @f(%a: memref<4xi32> loc("args.py":1:1)) {
  %far = arith.constant 4 : index loc(unknown)
  %x = memref.load %a[%far] : memref<4xi32> loc(LOCATION)
  return loc("end.py":9:1)
} loc("function.py":2:1)
#late = loc("x"(#early))
#sum = loc("/env/triton/language/standard.py":291:36)
#circle = loc(callsite(#circle at #circle))
"""


def finding_at(location, **options):
    with pytest.raises(simgpu.KernelFault) as caught:
        simgpu.parse(KERNEL.replace("LOCATION", location), target="gfx942").launch(np.zeros(4, np.int32), **options)
    return caught.value.findings[0]


@pytest.mark.parametrize(
    ("location", "source"),
    [
        ('"a.py":3:1', "a.py:3"),
        ('"a.py":3:1 to 4:9', "a.py:3"),
        (r'"C:\\work\\a.py":3:1 to :9', "a.py:3"),
        ("#early", "kernel.py:21"),
        ("#late", "kernel.py:21"),
        ("callsite(#sum at #late)", "kernel.py:21"),
        ('callsite(callsite(#sum at "helper.py":5:1) at #early)', "helper.py:5"),
        ("#sum", "standard.py:291"),
        ('fused<"why">[unknown, "name", #early, "b.py":1:1]', "kernel.py:21"),
        ('"name"', None),
        ("unknown", None),
        ("#missing", None),
        ("#circle", None),
        ('"a.py":0:0', None),
    ],
)
def test_mlir_locations(location, source):
    assert finding_at(location).source == source


def test_an_operation_with_regions_has_its_location_after_them():
    source = Source(None, KERNEL.replace(" loc(unknown)", ""))
    assert [source_of(source.frames_at(line)) for line in (2, 3, 5)] == ["function.py:2", None, "end.py:9"]


def test_each_dump_of_a_log_has_its_own_aliases():
    dump = "// -----// IR Dump After P //----- //\n" + KERNEL.replace("LOCATION", "#late")
    source = Source(None, dump + dump.replace(":21:", ":22:"))
    assert [source_of(source.frames_at(line)) for line in (5, 15)] == ["kernel.py:21", "kernel.py:22"]


def test_a_position_in_assembly_ends_with_its_function():
    text = (
        '.file 1 "a.cl"\nf:\n.loc 1 7 0\ns_nop 0\ns_nop 0\n.loc 1 0 0\ns_nop 0\n.loc 1 8 0\n.size f, 12\ng:\ns_endpgm\n'
    )
    source = Source(None, text)
    assert [source_of(source.frames_at(line)) for line in (2, 4, 5, 7, 11)] == [None, "a.cl:7", "a.cl:7", None, None]


def test_a_finding_is_suppressed_by_its_source_line():
    kernel = simgpu.parse(KERNEL.replace("LOCATION", "callsite(#sum at #late)"), target="gfx942")
    for place in ("kernel.py:21", "work/kernel.py:20-30", "standard.py:*", "4"):
        assert kernel.launch(np.zeros(4, np.int32), suppress=[f"*:*:{place}"]).suppressed[0].source == "kernel.py:21"
    for place in ("kernel.py:4", "21", "nel.py:21"):
        assert finding_at("#early", suppress=[f"*:*:{place}"])


def test_the_line_is_quoted_as_text_and_is_traced(tmp_path):
    (tmp_path / "a.py").write_bytes(b"first\r\n  x = a[4] # \x1b[2J\r\n")
    (tmp_path / "k.mlir").write_text(KERNEL.replace("LOCATION", '"a.py":2:1'))
    out = simgpu_command("run", tmp_path / "k.mlir", "--target", "gfx942", "--trace", tmp_path / "t").out
    assert r"a.py:2: x = a[4] # \x1b[2J" in out
    assert "\x1b" not in out
    traced = {line: each for each in archive.read(tmp_path / "t").quotes for line in each.compiled}
    assert (traced[4].file, traced[4].line, traced[4].text) == ("a.py", 2, "  x = a[4] # \x1b[2J")


def test_only_plain_source_files_are_quoted(tmp_path):
    os.mkfifo(tmp_path / "pipe.py")
    (tmp_path / "notes").write_text("private")
    (tmp_path / "link.py").symlink_to(tmp_path / "notes")
    (tmp_path / "huge.py").write_text("x\n")
    os.truncate(tmp_path / "huge.py", MAX_SOURCE_BYTES + 1)
    files = SourceFiles(str(tmp_path / "k.ll"))
    for name in ("pipe.py", "notes", "link.py", "huge.py", "absent.py", "nul\0.py", os.devnull):
        assert files.text_at(Position(name, 1)) == ""
