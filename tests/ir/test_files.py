"""Files as users save them, and pass logs."""

import gzip
import io
import sys

import pytest

from simgpu.errors import InputError
from simgpu.ir import source
from simgpu.ir.dumps import select_dump, split_dumps
from simgpu.ir.mlir import read_mlir
from simgpu.ir.source import read_text
from tests.support import iree

TEXT = "// é\nmodule {\n}\n"
TWO_FUNCTIONS = "func.func @a() {\n  return\n}\nfunc.func @b() {\n  return\n}\n"


@pytest.mark.parametrize(
    "data",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.replace("\n", "\r\n").encode("utf-16"),
        gzip.compress(TEXT.encode("utf-16")),
        TEXT.replace("module", "\x1b[0;1;31mmodule\x1b[0m").encode(),
        TEXT.replace(" ", "\xa0").encode(),
        "".join(f"2025-01-02T03:04:05.6789Z {line}" for line in TEXT.splitlines(True)).encode("utf-8-sig"),
    ],
    ids=["bom", "powershell", "gzip", "colour", "web page", "CI log"],
)
def test_however_it_was_saved(data, tmp_path, monkeypatch):
    (tmp_path / "file").write_bytes(data)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
    assert read_text(tmp_path / "file") == read_text("-") == TEXT


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"ML\xefR\x0d", "MLIR bytecode"),
        (gzip.compress(b"BC\xc0\xde"), "LLVM bitcode"),
        (TEXT.encode("utf-16-le"), "not text"),
        (gzip.compress(TEXT.encode())[:-9], "cut short"),
        (gzip.compress(b" " * (2**20 + 1)), "more than 1 MiB"),
        (gzip.compress(gzip.compress(TEXT.encode())), "gzip'd twice"),
        (None, "cannot read it: No such file"),
    ],
    ids=["bytecode", "bitcode", "binary", "truncated", "large", "twice", "missing"],
)
def test_what_cannot_be_read_is_named(data, message, tmp_path, monkeypatch):
    monkeypatch.setattr(source, "MAX_BYTES", 2**20)
    if data:
        (tmp_path / "file").write_bytes(data)
    with pytest.raises(InputError, match=f"file: .*{message}"):
        read_text(tmp_path / "file")


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("// -----// IR Dump After CSE (cse) //----- //", ("CSE", "cse", False, False, "")),
        ("// -----// IR Dump Before CSEPass: cse //----- //", ("CSEPass", "cse", True, False, "")),
        (
            "// -----// IR Dump After a::b::Tile: iree-tile{n=(1) m=2} //----- //",
            ("Tile", "iree-tile", False, False, ""),
        ),
        ("// -----// IR Dump After Tile Failed (tile) //----- //", ("Tile", "tile", False, True, "")),
        ("// -----// IR Dump After Tile Failed: tile{a=1} //----- //", ("Tile", "tile", False, True, "")),
        ("// -----// IR Dump After Tile ('func.func' operation: @f) //----- //", ("Tile", "", False, False, "f")),
        ("// -----// IR Dump After Tile //----- //", ("Tile", "", False, False, "")),
        ("// *** IR Dump After Tile ***", ("Tile", "", False, False, "")),
    ],
)
def test_headers(header, expected):
    (dump,) = split_dumps(f"chatter\n{header}\n{TEXT}")
    assert (dump.pass_name, dump.pass_flag, dump.before, dump.failed, dump.symbol) == expected
    assert read_mlir(dump.text, dump.line).line == 4


def test_a_real_log():
    flags = ["--mlir-print-ir-after-all", "--mlir-print-ir-before-all", "--mlir-print-ir-module-scope"]
    pipeline = "--pass-pipeline=builtin.module(func.func(cse,canonicalize))"
    dumps = split_dumps(iree("iree-opt", pipeline, "--mlir-disable-threading", *flags, text=TWO_FUNCTIONS).stderr)
    assert [(dump.symbol, dump.pass_flag) for dump in dumps if not dump.before] == [
        (symbol, flag) for symbol in "ab" for flag in ("cse", "canonicalize")
    ]
    assert select_dump(dumps, "CSE") is select_dump(dumps, "CSEPass") is select_dump(dumps, "6") is dumps[5]
    assert select_dump(dumps, -1) is dumps[7]
    with pytest.raises(InputError, match="the nearest are canonicalize"):
        select_dump(dumps, "canonicalise")
    with pytest.raises(InputError, match="from 1 to 8"):
        select_dump(dumps, 9)


def test_a_file_without_headers_is_one_dump():
    assert [(dump.number, dump.line, dump.text) for dump in split_dumps(TEXT)] == [(1, 1, TEXT)]
