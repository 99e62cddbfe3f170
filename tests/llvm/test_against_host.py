"""The same IR, run by simgpu and compiled for this CPU by the LLVM that Numba brings."""

import ctypes

import numpy as np
import pytest
from llvmlite import binding

import simgpu

COUNT = 256
WIDTHS = {"half": 16, "float": 32, "double": 64}


def words(type, seed):
    """Random bits in 16-byte slots, half of them boundary patterns of the type."""
    random = np.random.default_rng(seed)
    slots = random.integers(0, 2**64, (COUNT, 2), np.uint64)
    if type in WIDTHS:
        dtype = np.dtype(f"f{WIDTHS[type] // 8}")
        limits = np.finfo(dtype)
        edges = np.array([0, 0.5, 1, 2.5, 1e3, np.inf, limits.max, limits.tiny, limits.smallest_subnormal], dtype)
        edges = np.concatenate([edges, -edges]).view(f"u{dtype.itemsize}")
    else:
        top = 1 << min(int(type[1:]) if type[1:].isdecimal() else 64, 64) - 1
        edges = np.array([0, 1, 2, 7, top - 1, top, top + 1, 2 * top - 1], np.uint64)
    slots[::2, 0] = random.choice(edges, COUNT // 2)
    return slots


def on_host(text, arrays):
    binding.initialize_native_target(), binding.initialize_native_asmprinter()
    module = binding.parse_assembly(text)
    module.verify()
    engine = binding.create_mcjit_compiler(module, binding.Target.from_default_triple().create_target_machine())
    engine.finalize_object()
    function = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(arrays))(engine.get_function_address("one"))
    for index in range(COUNT):
        function(*(array[index].ctypes.data for array in arrays))


def assert_same(type, body, returned=None, rest=""):
    """`body` makes %r of %a, %b and %c."""
    loads = "\n".join(f"%{name} = load {type}, ptr %p{name}, align 8" for name in "abc")
    one = f"""{rest}
define void @one(ptr %pa, ptr %pb, ptr %pc, ptr %out) {{
start:\n{loads}\n{body}
store {returned or type} %r, ptr %out, align 8
ret void
}}"""
    slots = "\n".join(f"%{name}.own = getelementptr [2 x i64], ptr %{name}, i32 %tid" for name in "abcd")
    kernel = f"""
define amdgpu_kernel void @kernel(ptr %a, ptr %b, ptr %c, ptr %d) {{
%tid = call i32 @llvm.amdgcn.workitem.id.x()\n{slots}
call void @one(ptr %a.own, ptr %b.own, ptr %c.own, ptr %d.own)
ret void
}}"""
    ours, theirs = ([*(words(type, seed) for seed in range(3)), np.zeros((COUNT, 2), np.uint64)] for _ in range(2))
    simgpu.parse(one + kernel, target="gfx942").launch(*ours, block=COUNT)
    on_host(one, theirs)
    np.testing.assert_array_equal(ours, theirs)


def declared(name, returned, *types):
    return f"declare {returned} @llvm.{name}({', '.join(types)})"


@pytest.mark.parametrize("type", ["i8", "i32", "i64"])
@pytest.mark.parametrize(
    ("name", "count"),
    [
        *((f"{sign}{kind}.sat", 2) for sign in "su" for kind in ("add", "sub")),
        ("fshl", 3),
        ("fshr", 3),
        ("bitreverse", 1),
    ],
)
def test_integer_intrinsics(name, count, type):
    arguments = ", ".join(f"{type} %{each}" for each in "abc"[:count])
    assert_same(
        type,
        f"%r = call {type} @llvm.{name}.{type}({arguments})",
        rest=declared(f"{name}.{type}", type, *[type] * count),
    )


@pytest.mark.parametrize("type", ["i16", "i64"])
@pytest.mark.parametrize("name", [sign + kind for sign in "su" for kind in ("add", "sub", "mul")])
def test_overflow_flags(name, type):
    pair, name = f"{{{type}, i1}}", f"{name}.with.overflow.{type}"
    body = f"""%both = call {pair} @llvm.{name}({type} %a, {type} %b)
        %value = extractvalue {pair} %both, 0
        %flag = extractvalue {pair} %both, 1
        %mask = sext i1 %flag to {type}
        %r = xor {type} %value, %mask"""
    assert_same(type, body, rest=declared(name, pair, type, type))


@pytest.mark.parametrize("name", ["sshl.sat", "ushl.sat"])
def test_saturating_shifts(name):
    body = f"%by = and i16 %b, 15\n%r = call i16 @llvm.{name}.i16(i16 %a, i16 %by)"
    assert_same("i16", body, rest=declared(f"{name}.i16", "i16", "i16", "i16"))


@pytest.mark.parametrize("name", ["add", "mul", "xor", "smax", "umin"])
def test_reductions_of_an_odd_length(name):
    name = f"vector.reduce.{name}.v7i16"
    assert_same("<7 x i16>", f"%r = call i16 @llvm.{name}(<7 x i16> %a)", "i16", declared(name, "i16", "<7 x i16>"))


def test_a_float_sum_is_taken_in_order():
    name, vector = "vector.reduce.fadd.v4f32", "<4 x float>"
    body = f"%x = sitofp <4 x i32> %a to {vector}\n%r = call float @llvm.{name}(float 3.0e8, {vector} %x)"
    assert_same("<4 x i32>", body, "float", declared(name, "float", "float", vector))


@pytest.mark.parametrize("type", ["float", "double"])
@pytest.mark.parametrize("mask", [1 << bit for bit in range(10)])
def test_float_classes(mask, type):
    name = f"is.fpclass.f{WIDTHS[type]}"
    body = f"%is = call i1 @llvm.{name}({type} %a, i32 {mask})\n%r = zext i1 %is to i8"
    assert_same(type, body, "i8", declared(name, "i1", type, "i32"))


def test_saturating_conversion_and_byte_swap():
    body = "%n = call i32 @llvm.fptosi.sat.i32.f32(float %a)\n%r = call i32 @llvm.bswap.i32(i32 %n)"
    rest = declared("fptosi.sat.i32.f32", "i32", "float") + "\n" + declared("bswap.i32", "i32", "i32")
    assert_same("float", body, "i32", rest)


def test_integers_of_128_bits():
    body = """%x = sext i64 %a to i128
        %y = zext i64 %b to i128
        %p = mul i128 %x, %y
        %h = ashr i128 %p, 37
        %less = icmp slt i128 %h, 18446744073709551617
        %r = select i1 %less, i128 %h, i128 %p"""
    assert_same("i64", body, "i128")


def test_chains_of_inserts_and_shuffles():
    body = """%i = extractelement <8 x i16> %c, i32 0
        %at = and i16 %i, 7
        %x = extractelement <8 x i16> %b, i16 %at
        %s = shufflevector <8 x i16> %a, <8 x i16> %b, <4 x i32> <i32 9, i32 2, i32 2, i32 15>
        %t = insertelement <4 x i16> %s, i16 %x, i64 2
        %u = shufflevector <4 x i16> %t, <4 x i16> <i16 1, i16 2, i16 3, i16 4>, <8 x i32> <i32 3, i32 2, i32 1, i32 0, i32 7, i32 5, i32 2, i32 2>
        %r = insertelement <8 x i16> %u, i16 %i, i16 %at"""  # noqa: E501
    assert_same("<8 x i16>", body)


@pytest.mark.parametrize(
    "type", ["{i8, i32, [3 x i16], double}", "<{i8, i32, [3 x i16], i8}>", "{i1, <3 x i8>, [2 x {i8, i16}]}"]
)
def test_data_layout(type):
    body = f"""%n = and i64 %a, 255
        %m = and i64 %b, 1
        %p = getelementptr {type}, ptr null, i64 %n, i32 2, i64 %m
        %r = ptrtoint ptr %p to i64"""
    assert_same("i64", body)


@pytest.mark.parametrize("kind", ["xchg", "add", "sub", "and", "nand", "or", "xor", "max", "min", "umax", "umin"])
def test_atomics(kind):
    assert_same("i32", f"%r = atomicrmw {kind} ptr %pa, i32 %b seq_cst")


def test_divergent_loops_switches_and_swapping_phis():
    body = """%n = and i32 %a, 7
        br label %loop
        loop:
        %i = phi i32 [0, %start], [%next, %odd], [%next, %loop]
        %x = phi i32 [%b, %start], [%z, %odd], [%y, %loop]
        %y = phi i32 [%c, %start], [%y, %odd], [%x, %loop]
        %next = add i32 %i, 1
        %left = sub i32 %n, %i
        switch i32 %left, label %loop [
          i32 0, label %done
          i32 3, label %odd
          i32 5, label %odd
        ]
        odd:
        %z = mul i32 %x, 3
        %stop = icmp slt i32 %z, 0
        br i1 %stop, label %done, label %loop
        done:
        %r = phi i32 [%x, %loop], [%i, %odd]"""
    assert_same("i32", body)
