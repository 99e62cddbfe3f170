"""Instructions that a target lacks, lanes that nobody has measured, and what the runtime tells a kernel."""

import numpy as np
import pytest

import simgpu
from tests.exactness.support import module_flag, run

TARGETS = ("gfx908", "gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201")
ID = "%id = call i32 @llvm.amdgcn.workitem.id.x();"
DESCRIPTOR = "%b = call ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc.p8.p0(ptr %p, i16 0, i64 32, i32 822243328);"


def atomic(kind, type, used=True):
    operands = f"{type} zeroinitializer, ptr addrspace(8) %b, i32 0, i32 0, i32 0"
    call = f"call {type} @llvm.amdgcn.raw.ptr.buffer.atomic.{kind}({operands})"
    return (type, f"{DESCRIPTOR} %r = {call}") if used else ("i32", f"{DESCRIPTOR} %x = {call}; %r = add i32 0, 0")


def call(type, rest):
    return type, f"%r = call {type} @llvm.amdgcn.{rest}"


# Which targets LLVM's backend compiles each for.
@pytest.mark.parametrize(
    ("kernel", "targets"),
    [
        (atomic("fmax", "float"), TARGETS[4:]),
        (atomic("fmin", "double"), TARGETS[1:4]),
        (atomic("fadd", "double"), TARGETS[1:4]),
        (atomic("fadd", "float"), TARGETS[1:]),
        (atomic("fadd", "float", used=False), TARGETS),
        (atomic("fadd", "<2 x half>"), (*TARGETS[1:4], "gfx1201")),
        (atomic("fadd", "<2 x bfloat>"), ("gfx950", "gfx1201")),
        (atomic("add", "<2 x i32>"), ()),
        (
            (
                "<8 x i32>",
                DESCRIPTOR + call("<8 x i32>", "raw.ptr.buffer.load(ptr addrspace(8) %b, i32 0, i32 0, i32 0)")[1],
            ),
            (),
        ),
        (call("i32", "wave.id()"), ("gfx1201",)),
        (call("i32", "ballot.i32(i1 true)"), TARGETS[4:]),
        (call("bfloat", "rcp.bf16(bfloat 0xR3F80)"), ()),
        (call("double", "log.f64(double 1.0)"), ()),
        (call("double", "rsq.f64(double 1.0)"), TARGETS),
        (call("float", "cvt.f32.fp8.e5m3(i32 56, i32 0)"), ()),
    ],
)
def test_an_instruction_runs_only_where_there_is_one(kernel, targets):
    def runs(target):
        try:
            run(kernel[0], "ptr %p", kernel[1], np.zeros(32, np.uint8), target=target)
        except simgpu.InputError:
            return False
        return True

    assert tuple(filter(runs, TARGETS)) == targets


def dpp(control, old="77", rows=15, bound="false"):
    return f"call i32 @llvm.amdgcn.update.dpp.i32(i32 {old}, i32 %id, i32 {control}, i32 {rows}, i32 15, i1 {bound})"


@pytest.mark.parametrize(
    ("body", "levels"),
    [
        (f"%r = {dpp(0x142)}", {"assumed"}),
        (f"%r = {dpp(0x142, rows=10)}", set()),
        (f"%d = {dpp(0x143, '%id', bound='true')}; %r = call i32 @llvm.amdgcn.readlane(i32 %d, i32 31)", {"assumed"}),
        (f"%d = {dpp(0x143, '%id', bound='true')}; %r = call i32 @llvm.amdgcn.readlane(i32 %d, i32 63)", set()),
    ],
)
def test_the_first_rows_of_a_dpp_broadcast_are_assumed_if_they_are_used(body, levels):
    assert run("i32", "", ID + body, block=64)[1] == levels


@pytest.mark.parametrize(
    ("target", "block", "levels"), [("gfx942", 8, {"assumed"}), ("gfx942", 16, set()), ("gfx1100", 8, set())]
)
def test_dpp_from_an_inactive_lane_is_assumed_on_gfx9(target, block, levels):
    values, found = run("i32", "", f"{ID} %r = {dpp(0x101)}", target=target, block=block)
    assert (values, found) == ([*range(1, block), 77], levels)


def test_an_inverse_ballot_takes_the_first_lanes_mask():
    body = ID + "%n = add i32 %id, 5; %m = zext i32 %n to i64; %r = call i1 @llvm.amdgcn.inverse.ballot.i64(i64 %m)"
    assert run("i1", "", body, block=4)[0] == [True, False, True, False]


@pytest.mark.parametrize(
    ("name", "expected"), [("local_size", 1), ("num_groups", 1), ("global_size", 1), ("local_id", 0)]
)
def test_an_axis_past_the_third_has_one_thread(name, expected):
    body, declared = f"%r = call i64 @__ockl_get_{name}(i32 %axis)", f"declare i64 @__ockl_get_{name}(i32)"
    assert set(run("i64", "i32 %axis", body, 3, after=declared, block=4, grid=2)[0]) == {expected}


def field(packet, offset, after=""):
    body = f"""%p = call ptr addrspace(4) @llvm.amdgcn.{packet}.ptr();
        %q = getelementptr i8, ptr addrspace(4) %p, i32 %at; %r = load i32, ptr addrspace(4) %q"""
    return run("i32", "i32 %at", body, offset, after=after, grid=3)[0][0]


def test_the_implicit_arguments_follow_the_code_objects_version():
    assert field("implicitarg", 0) == 3
    assert field("implicitarg", 0, module_flag("amdhsa_code_object_version", 400)) == 0


def test_a_field_that_is_not_modelled_is_refused_at_a_computed_offset():
    assert field("dispatch", 12) == 3
    with pytest.raises(simgpu.InputError, match="dispatch packet is not modelled"):
        field("dispatch", 24)
