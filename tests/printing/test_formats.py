"""C's formats, against the C library of this machine."""

import ctypes
import platform
import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simgpu.errors import InputError
from simgpu.program.printf import formatted

INTEGERS = st.tuples(
    st.sampled_from([length + kind for length in ("", "hh", "h", "l", "ll", "z") for kind in "diouxX"] + ["c", "p"]),
    st.one_of(st.integers(0, 300), st.integers(0, 2**64 - 1)),
)
FLOATS = st.tuples(st.sampled_from([*"fFeEgGaA", "lf"]), st.one_of(st.floats(), st.sampled_from([0.5, 2.5, 1.96875])))
STRINGS = st.tuples(st.just("s"), st.sampled_from([b"", b"word", "größer".encode()]))
SIZES = st.one_of(st.none(), st.integers(0, 20), st.tuples(st.integers(-20, 20)))  # a tuple is given by `*`


def spelled(size):
    return "" if size is None else "*" if isinstance(size, tuple) else str(size or "")


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="other libraries print a few things otherwise")
@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.one_of(INTEGERS, FLOATS, STRINGS), st.text("-+ #0", max_size=3), SIZES, SIZES)
def test_it_prints_what_glibc_prints(argument, flags, width, precision):
    kind, value = argument
    if isinstance(width, tuple) and width[0] < 0:
        flags = flags.replace("0", "")  # glibc would fill a float with zeros on its right, which C forbids
    format = f"<%%%{flags}{spelled(width)}{'.' * (precision is not None)}{spelled(precision)}{kind}>".encode()
    values = [*(size[0] % 2**64 for size in (width, precision) if isinstance(size, tuple)), value]
    passed = [{int: ctypes.c_uint64, float: ctypes.c_double, bytes: ctypes.c_char_p}[type(v)](v) for v in values]
    out = ctypes.create_string_buffer(1000)
    length = ctypes.CDLL(None).snprintf(out, ctypes.c_size_t(len(out)), format, *passed)
    octets = iter(v if isinstance(v, bytes) else struct.pack("<Q" if isinstance(v, int) else "<d", v) for v in values)
    assert formatted(format, lambda _: next(octets)) == out.raw[:length]


def test_the_text_ends_where_the_arguments_do():
    arguments = iter([b"\7"])
    assert formatted(b"%y %d, %d.", lambda _: next(arguments, None)) == b"%y 7, "


@pytest.mark.parametrize("format", [b"%4096d", b"%." + b"9" * 5000 + b"f", b"%*d"], ids=["width", "precision", "star"])
def test_a_huge_field_is_refused(format):
    with pytest.raises(InputError, match="4,095 characters"):
        formatted(format, lambda _: struct.pack("<Q", 10**9))
