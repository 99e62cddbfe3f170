"""Array files that could be misread."""

import gzip
import io
import pickle

import numpy as np
import pytest
from ml_dtypes import bfloat16

import simgpu
from simgpu.cli.arrays import read_array
from tests.support import simgpu_command

VALUES = np.arange(-8, 56, dtype=np.float32)


def written(save, *arguments, **options):
    file = io.BytesIO()
    save(file, *arguments, **options)
    return file.getvalue()


TEXT = written(np.savetxt, VALUES)
NOT_RAW = {
    "x.dat": TEXT,
    "x.bin": TEXT,
    "x.tsv": TEXT,
    "x.csv.gz": gzip.compress(TEXT),
    "x.dat.gz": gzip.compress(TEXT),
    "header.out": b"\xef\xbb\xbfweights\r\n1,2,3,4\r\n",
    "one": b"1.5\n",
    "powershell.bin": TEXT.decode().encode("utf-16"),
    "zipped.bin": written(np.savez, VALUES),
    "gzipped.bin": gzip.compress(VALUES.tobytes()),
    "pickled.dat": pickle.dumps(VALUES),
}


@pytest.mark.parametrize("name", NOT_RAW)
def test_text_and_other_formats_are_not_taken_for_raw_bytes(tmp_path, name):
    (tmp_path / name).write_bytes(NOT_RAW[name])
    with pytest.raises(simgpu.InputError, match=r"save it as \.npy"):
        read_array(str(tmp_path / name), np.dtype(np.uint8))


@pytest.mark.parametrize(
    ("name", "contents"),
    [("x.dat", VALUES.tobytes()), ("fp8_ones.dat", b"8" * 64), ("x.bin", b"some words, to count\n"), ("x.bin", b"")],
)
def test_raw_bytes_may_be_printable(tmp_path, name, contents):
    (tmp_path / name).write_bytes(contents)
    assert read_array(str(tmp_path / name), np.dtype(np.uint8)).tobytes() == contents


@pytest.mark.parametrize("name", ["x.npy", "x.npz", "x.npy.gz"])
@pytest.mark.parametrize("order", "CF")
def test_a_big_endian_bf16_file(tmp_path, name, order):
    values = np.asarray(VALUES.reshape(8, 8), bfloat16, order)
    contents = written(np.savez if name == "x.npz" else np.save, values.byteswap().view(values.dtype.newbyteorder(">")))
    (tmp_path / name).write_bytes(gzip.compress(contents) if name.endswith(".gz") else contents)
    assert np.array_equal(read_array(str(tmp_path / name), np.dtype(bfloat16)), values)


@pytest.mark.parametrize(("type", "said"), [("bfloat", "arg0: 1xbf16  min 6"), ("half", "the kernel reads it as f16")])
def test_a_bf16_file_keeps_its_type_for_a_pointer(tmp_path, type, said):
    np.save(tmp_path / "x.npy", np.array([3], bfloat16))
    (tmp_path / "k.ll").write_text(f"""define amdgpu_kernel void @k(ptr %p) "target-cpu"="gfx942" {{
  %x = load {type}, ptr %p
  %y = fadd {type} %x, %x
  store {type} %y, ptr %p
  ret void
}}""")
    outcome = simgpu_command("run", tmp_path / "k.ll", "--arg", tmp_path / "x.npy")
    assert said in outcome.out + outcome.err
