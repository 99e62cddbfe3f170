"""The types that a trace gives to the bits that machine code only moves."""

import json

import numpy as np
import pytest

import simgpu
from tests.amdgcn.kernels import assembled, loaded, object_code
from tests.support import simgpu_command
from tests.trace.page import runs


@pytest.fixture(scope="module")
def untyped(tmp_path_factory):
    path = tmp_path_factory.mktemp("untyped") / "run.trace"
    runs.untyped(path)
    return path


def last_value(path, line, *options):
    """Its type, and what lane 1 holds."""
    said = simgpu_command("trace", "show", path, "--line", line, "--lane", 1, "--json", *options).out
    value = json.loads(said)["executions"][0]["values"][-1]
    return value["type"], *value["lanes"][0]["elements"]


@pytest.mark.parametrize(
    ("line", "type", "text"),
    [
        (7, "f32", "1.5"),  # as it is used later
        (9, "vector<2xf16>", "1.5, 1.5"),
        (10, "f64", "1.5"),
        (17, "f32", "3"),  # as it was made, before it went through LDS
        (19, "f32", "3"),
        (8, "raw b32", "-1077936128"),  # which is only copied
        (12, "raw b32", "0"),  # which is a part of a float
    ],
)
def test_a_copy_of_a_float_is_a_float(untyped, line, type, text):
    assert last_value(untyped, line) == (type, text)


def test_raw_bits_are_read_as_the_user_chooses(untyped):
    assert last_value(untyped, 8, "--as", "f32") == ("f32", "-1.5")
    assert last_value(untyped, 8, "--as", "bf16") == ("vector<2xbf16>", "0, -1.5")


def test_a_byte_of_an_allocation_stands_for_the_number_that_it_is_part_of(untyped):
    why = simgpu.read_trace(untyped).why
    assert why("allocation2[9]").startswith("allocation2[8] = 5 (the f32 in bytes 8 to 11) was written")
    assert "from allocation1[8:12]\n" in why("allocation2[9]")
    assert why("allocation4[9]").startswith("allocation4[8] = 3 (the f64 in bytes 8 to 15) was written")
    assert "= 0xc0200000 (raw bits in bytes 8 to 11: -1071644672 as i32, -2.5 as f32)" in why("allocation3[8]")
    with pytest.raises(simgpu.InputError, match=r"workgroup \(1,0,0\) wrote it"):
        why("allocation2[63]")


@pytest.mark.parametrize(
    ("given", "load", "shown"),
    [
        (np.float16([1, 2, 3.5, 4]), "ushort v1", ("vector<2xf16>", "3.5, 0")),
        (np.float16([1, 2, 3.5, 4]), "dword v1", ("vector<2xf16>", "3.5, 4")),
        (np.uint32([0, 2**31]), "dword v1", ("ui32", "2147483648")),
        (np.float32([0, 1.1]), "ubyte v1", ("raw b32", "205")),
        (np.float64([1.1]), "dword v1", ("raw b32", "1072798105")),
    ],
)
def test_whole_elements_have_the_type_of_their_array(tmp_path, given, load, shown):
    body = f"""s_load_dwordx2 s[4:5], s[0:1], 0
        v_lshlrev_b32 v9, 2, v0
        s_waitcnt lgkmcnt(0)
        global_load_{load}, v9, s[4:5]
        s_waitcnt vmcnt(0)"""
    assembled(body, arguments="p").launch(given, grid=1, block=2, trace=tmp_path / "run.trace")
    assert last_value(tmp_path / "run.trace", 5) == shown


def test_a_load_of_a_float_and_an_integer_stays_raw(tmp_path):
    body = """s_load_dwordx2 s[4:5], s[0:1], 0
        v_lshlrev_b32 v9, 4, v0
        s_waitcnt lgkmcnt(0)
        global_load_dwordx4 v[2:5], v9, s[4:5]
        s_waitcnt vmcnt(0)
        v_add_f32 v2, v2, v2"""
    records = np.int32([[0x3F800000, 7, 8, 9]] * 2).view(np.uint8)
    assembled(body, arguments="p").launch(records, grid=1, block=2, trace=tmp_path / "run.trace")
    assert last_value(tmp_path / "run.trace", 5) == ("raw 4xb32", "1065353216", "7", "8", "9")


def test_a_matrix_operand_comes_from_all_its_bytes(tmp_path):
    a, b, c = (np.zeros(1024, np.uint8) for _ in range(3))
    loaded(object_code(runs.PRODUCT)).launch(a, b, c, 1, grid=1, block=64, trace=tmp_path / "run.trace")
    quarters = "{0:8, 128:136, 256:264, 384:392}"  # lanes 0, 16, 32 and 48 hold four f16 each
    assert f"from arg0[{quarters}] x arg1[{quarters}]\n" in simgpu.read_trace(tmp_path / "run.trace").why("arg2[0]")
