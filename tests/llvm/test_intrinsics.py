"""Intrinsics against NumPy and plain Python. `tests/sweep/intrinsics` compares them with their machine code."""

import ml_dtypes
import numpy as np
import pytest

import simgpu
from tests.llvm.support import evaluate, launch

LANES = np.arange(64)
WORDS = np.random.default_rng(0).integers(1 << 32, size=(3, 64), dtype=np.uint32)
FLOATS = np.random.default_rng(1).normal(0, 3, (3, 64)).astype(np.float32)
GLOBAL, RESOURCE = "ptr addrspace(1)", "ptr addrspace(8)"


def call(result, name, *operands, constants="", target="gfx950"):
    """Of an amdgcn intrinsic, on a value for each thread."""
    types = [{"f": "float", "b": "i1"}.get(each.dtype.kind, f"i{8 * each.itemsize}") for each in operands]
    parameters = ", ".join(f"{type} %x{at}" for at, type in enumerate(types))
    body = f"%r = call {result} @llvm.amdgcn.{name}({parameters}{constants})"
    return evaluate(parameters, body, result, *operands, target=target)


def octets(words):
    return np.ascontiguousarray(words).view(np.uint8).reshape(len(words), -1).astype(int)


def test_integer_instructions():
    a, b, c = WORDS
    assert (call("i32", "bitop3.i32", a, b, c, constants=", i32 202").view(np.uint32) == a & b | ~a & c).all()
    assert (octets(call("i32", "lerp", a, b, c)) == octets(a) + octets(b) + octets(c) % 2 >> 1).all()
    assert (call("i32", "prng.b32", a).view(np.uint32) == a << 1 ^ (a >> 31) * 197).all()
    small = a.view(np.int32) >> LANES.astype(np.int32) % 32
    signs = [32 - int(each ^ each >> 31).bit_length() for each in small]
    assert call("i32", "sffbh.i32", small).tolist() == [-1 if count == 32 else count for count in signs]
    pairs = np.stack([small, -small], axis=1)
    assert (call("<2 x i16>", "cvt.pk.i16", small, -small) == pairs.clip(-32768, 32767)).all()
    assert (call("<2 x i16>", "cvt.pk.u16", small, -small).view(np.uint16) == np.uint32(pairs).clip(0, 65535)).all()
    shifted = call("i16", "ashr.pk.i8.i32", small, -small, c)
    assert (shifted.view(np.int8).reshape(-1, 2) == (pairs >> c[:, None] % 32).clip(-128, 127)).all()
    wide = a.astype(np.uint64) << 32 | b
    sums = call("i64", "qsad.pk.u16.u8", wide, c, np.zeros(64, np.uint64)).view(np.uint16).reshape(-1, 4)
    assert ([abs(octets(wide)[:, at : at + 4] - octets(c)).sum(1) for at in range(4)] == sums.T).all()


def test_scalar_instructions_take_the_first_lane():
    words = np.uint32([0x80F0_0101, *WORDS[0, 1:]])
    assert set(call("i32", "s.wqm.i32", words).view(np.uint32)) == {0xF0F0_0F0F}
    assert set(call("i32", "s.quadmask.i32", words)) == {0b1010_0101}
    assert set(call("i64", "s.bitreplicate", words).view(np.uint64)) == {0xC000_FF00_0003_0003}


def test_float_instructions():
    x, y, z = FLOATS
    hard = np.resize(np.float32([np.inf, np.nan, 2, -np.inf]), 64)
    assert call("float", "fmul.legacy", np.zeros_like(x), hard).tobytes() == bytes(256)
    assert (call("float", "fmad.ftz.f32", x, y, z, target="gfx90a") == x * y + z).all()
    assert (call("float", "cvt.off.f32.i4", WORDS[0]) == ((WORDS[0] % 16 ^ 8).astype(int) - 8) / 16).all()
    assert (np.rint(np.float64([x, y]).clip(-1, 1) * 32767) == call("<2 x i16>", "cvt.pknorm.i16", x, y).T).all()
    assert (call("float", "cubema", x, y, z) == 2 * np.choose(abs(FLOATS).argmax(0), FLOATS)).all()
    assert call("float", "rsq.clamp.f32", np.float32([0, 4])).tolist() == [np.finfo(np.float32).max, 0.5]
    assert call("float", "fdiv.fast", np.float32([2.0**126]), np.float32([2.0**127])).tolist() == [0.5]


def test_the_steps_of_a_division_round_it_correctly():
    body = """%ds = call {float, i1} @llvm.amdgcn.div.scale.f32(float %n, float %d, i1 false)
        %ns = call {float, i1} @llvm.amdgcn.div.scale.f32(float %n, float %d, i1 true)
        %b = extractvalue {float, i1} %ds, 0
        %a = extractvalue {float, i1} %ns, 0
        %flag = extractvalue {float, i1} %ns, 1
        %minus = fneg float %b
        %r0 = call float @llvm.amdgcn.rcp.f32(float %b)
        %e0 = call float @llvm.fma.f32(float %minus, float %r0, float 1.0)
        %r1 = call float @llvm.fma.f32(float %e0, float %r0, float %r0)
        %q0 = fmul float %a, %r1
        %e1 = call float @llvm.fma.f32(float %minus, float %q0, float %a)
        %q1 = call float @llvm.fma.f32(float %e1, float %r1, float %q0)
        %e2 = call float @llvm.fma.f32(float %minus, float %q1, float %a)
        %q2 = call float @llvm.amdgcn.div.fmas.f32(float %e2, float %r1, float %q1, i1 %flag)
        %r = call float @llvm.amdgcn.div.fixup.f32(float %q2, float %d, float %n)"""
    n, d = np.ldexp(FLOATS[:2], np.random.default_rng(2).integers(-135, 124, (2, 64)))
    with np.errstate(all="ignore"):
        assert evaluate("float %n, float %d", body, "float", n, d, target="gfx1100").tobytes() == (n / d).tobytes()


def test_bf16_instructions():
    pairs = np.arange(-64, 64).reshape(64, 2).astype(ml_dtypes.bfloat16)
    body = "%r = call float @llvm.amdgcn.fdot2c.f32.bf16(<2 x bfloat> %a, <2 x bfloat> %a, float 1.0, i1 false)"
    assert (
        evaluate("<2 x bfloat> %a", body, "float", pairs, target="gfx950") == (np.float32(pairs) ** 2).sum(1) + 1
    ).all()
    parameters = "<2 x bfloat> %old, float %x, i32 %seed"
    body = f"%r = call <2 x bfloat> @llvm.amdgcn.cvt.sr.bf16.f32({parameters}, i1 true)"
    low, high = evaluate(parameters, body, "<2 x bfloat>", pairs, FLOATS[0], WORDS[0], target="gfx950").T
    assert (low == pairs[:, 0]).all() and (
        high.view(np.uint16) == FLOATS[0].view(np.uint32) + (WORDS[0] >> 16) >> 16
    ).all()


@pytest.mark.parametrize(("predicate", "holds"), [(4, 0b0001), (8, 0b1000), (9, 0b1010), (12, 0b1001), (14, 0b1101)])
def test_fcmp_numbers_its_predicates_as_llvm_does(predicate, holds):
    x = np.float32([0, 1, 2, np.nan])
    assert call("i64", "fcmp.i64.f32", x, np.ones_like(x), constants=f", i32 {predicate}")[0] == holds


def in_odd_lanes(body, target="gfx942", rest=""):
    """What %r is in each, where the others have left."""
    out = np.zeros(64, np.int32)
    text = f"""%odd = trunc i32 %tid to i1
        br i1 %odd, label %in, label %out
        in:
        {body}
        %to = getelementptr i32, {GLOBAL} %p, i32 %tid
        store i32 %r, {GLOBAL} %to
        br label %out
        out:"""
    launch(f"{GLOBAL} %p", text, out, block=64, wave=64, target=target, rest=rest)
    return out[1::2]


def test_whole_wave_mode_computes_in_inactive_lanes():
    body = """%own = call i32 @llvm.amdgcn.set.inactive.i32(i32 %tid, i32 1000)
        %more = add i32 %own, {}
        %left = call i32 @llvm.amdgcn.update.dpp.i32(i32 poison, i32 %more, i32 273, i32 15, i32 15, i1 true)
        %sum = add i32 %left, %own
        %r = call i32 @llvm.amdgcn.strict.wwm.i32(i32 %sum)"""
    assert (in_odd_lanes(body.format("%tid")) == 1000 + LANES[::2] + LANES[1::2]).all()
    with pytest.raises(simgpu.InputError, match="what inactive lanes have for %x"):
        in_odd_lanes(
            f"%own.p = getelementptr i32, {GLOBAL} %p, i32 %tid\n%x = load i32, {GLOBAL} %own.p\n" + body.format("%x")
        )


def test_across_the_active_lanes():
    assert set(in_odd_lanes("%r = call i32 @llvm.amdgcn.wave.reduce.sub.i32(i32 %tid, i32 0)")) == {-1024}
    body = "%at = add i32 %tid, 66\n%r = call i32 @llvm.amdgcn.wave.shuffle.i32(i32 %tid, i32 %at)"
    assert (in_odd_lanes(body, "gfx1100") == (LANES[1::2] + 2) % 64).all()
    body = """store atomic i32 5, ptr addrspace(3) @count monotonic, align 4
        %first = call i32 @llvm.amdgcn.ds.append.p3(ptr addrspace(3) @count, i1 false)
        %second = call i32 @llvm.amdgcn.ds.consume.p3(ptr addrspace(3) @count, i1 false)
        %r = mul i32 %first, %second"""
    assert set(in_odd_lanes(body, rest="@count = addrspace(3) global i32 undef")) == {5 * 37}


def through_descriptor(body, target, stride, records, flags):
    """Gives each lane's %r, and memory. %d describes 256 words that count up."""
    memory, out = np.arange(256, dtype=np.uint32), np.zeros(64, np.uint32)
    fields = f"i16 {stride}, i64 {records}, i32 {flags}"
    text = f"""%d = call {RESOURCE} @llvm.amdgcn.make.buffer.rsrc.p8.p1({GLOBAL} %m, {fields})
        {body}
        %to = getelementptr i32, {GLOBAL} %out, i32 %tid
        store i32 %r, {GLOBAL} %to"""
    launch(f"{GLOBAL} %m, {GLOBAL} %out", text, memory, out, block=64, target=target)
    return out, memory


@pytest.mark.parametrize(("target", "flags"), [("gfx942", 0x27000), ("gfx1201", 0x16000)])
def test_a_structured_buffer_counts_records(target, flags):
    place = f"{RESOURCE} %d, i32 %tid, i32 8, i32 0"
    body = f"%r = call i32 @llvm.amdgcn.struct.ptr.buffer.atomic.add.i32(i32 1000, {place}, i32 0)"
    old, memory = through_descriptor(body, target, 12, 50, flags)
    assert (old == (3 * LANES + 2) * (LANES < 50)).all()
    assert np.flatnonzero(memory >= 1000).tolist() == list(range(2, 150, 3))


def test_a_descriptor_that_is_chosen_as_the_kernel_runs_keeps_its_stride():
    body = f"""%other = call {RESOURCE} @llvm.amdgcn.make.buffer.rsrc.p8.p1({GLOBAL} %m, i16 4, i64 64, i32 159744)
        %first = load i32, {GLOBAL} %m
        %is_zero = icmp eq i32 %first, 0
        %chosen = select i1 %is_zero, {RESOURCE} %d, {RESOURCE} %other
        %r = call i32 @llvm.amdgcn.struct.ptr.buffer.load.i32({RESOURCE} %chosen, i32 %tid, i32 0, i32 0, i32 0)"""
    assert (through_descriptor(body, "gfx942", 16, 64, 0x27000)[0] == 4 * LANES).all()


def test_a_swizzled_buffer_interleaves_eight_records():
    body = f"%r = call i32 @llvm.amdgcn.struct.ptr.buffer.load.i32({RESOURCE} %d, i32 %tid, i32 4, i32 0, i32 0)"
    assert (through_descriptor(body, "gfx942", 8 - 32768, 64, 0x27000)[0] == LANES // 8 * 16 + 8 + LANES % 8).all()


def test_a_typed_load_widens_its_component():
    body = (
        f"%r = call i32 @llvm.amdgcn.raw.ptr.tbuffer.load.i32({RESOURCE} %d, i32 %tid, i32 768, i32 6, i32 0)"  # 8_SINT
    )
    wanted = np.arange(256, dtype=np.uint32).view(np.int8)[768:832]
    assert (through_descriptor(body, "gfx1100", 0, 1024, 0x31016000)[0].view(np.int32) == wanted).all()


@pytest.mark.parametrize(("wave", "type"), [(32, "<2 x i32>"), (64, "i32")])
def test_a_transposing_load_of_bytes(wave, type):
    """Each lane gets a column of its eight lanes' rows; in wave64, the upper lanes get its second half."""
    source, out = np.arange(256, dtype=np.uint8), np.zeros(256, np.uint8)
    body = f"""%from = getelementptr i64, {GLOBAL} %in, i32 %tid
        %to = getelementptr {type}, {GLOBAL} %out, i32 %tid
        %r = call {type} @llvm.amdgcn.global.load.tr.b64({GLOBAL} %from)
        store {type} %r, {GLOBAL} %to"""
    launch(f"{GLOBAL} %in, {GLOBAL} %out", body, source, out, block=wave, wave=wave, target="gfx1201")
    columns = source.reshape(4, 8, 8).swapaxes(1, 2).reshape(32, 8)
    assert (out == np.concatenate(np.split(columns, wave // 32, axis=1)).ravel()).all()


def test_the_arguments_lie_in_memory():
    body = f"""%all = call ptr addrspace(4) @llvm.amdgcn.kernarg.segment.ptr()
        %second = getelementptr i8, ptr addrspace(4) %all, i32 {{}}
        %p = load {GLOBAL}, ptr addrspace(4) %second
        %x = load i16, ptr addrspace(4) %all
        store i16 %x, {GLOBAL} %p"""
    launch(f"i16 %a, {GLOBAL} %out", body.format(8), 77, out := np.zeros(1, np.int16))
    assert out[0] == 77
    with pytest.raises(simgpu.InputError, match="byte 16 of the kernel's arguments is not modelled"):
        launch(f"i16 %a, {GLOBAL} %out", body.format(16), 77, out)


@pytest.mark.parametrize(("mode", "is_up"), [(1, True), (2, False)])
def test_constrained_arithmetic_rounds_as_mode_says(mode, is_up):
    body = f"""call void @llvm.amdgcn.s.setreg(i32 2049, i32 {mode})
        %r = call float @llvm.experimental.constrained.fmul.f32(float %x, float %y, metadata !"round.dynamic", metadata !"fpexcept.strict")
        call void @llvm.amdgcn.s.setreg(i32 2049, i32 0)"""  # noqa: E501
    got = evaluate("float %x, float %y", body, "float", *FLOATS[:2])
    beyond = np.nextafter(got, np.float32(-np.inf if is_up else np.inf))
    low, high = (beyond, got) if is_up else (got, beyond)
    exact = FLOATS[0].astype(float) * FLOATS[1]
    assert ((low < exact) & (exact < high)).all()
    with pytest.raises(simgpu.InputError, match="must be set back"):
        evaluate("float %x, float %y", body.rpartition("\n")[0], "float", *FLOATS[:2])


def test_a_rounding_that_is_named_but_not_set_is_poison():
    text = """llvm.func @f(%x: f32, %p: !llvm.ptr<1>) {
      %r = llvm.intr.experimental.constrained.fadd %x, %x upward ignore : f32
      llvm.store %r, %p : f32, !llvm.ptr<1>
      llvm.return
    }"""
    with pytest.raises(simgpu.KernelFault, match="the backend does not set it"):
        simgpu.parse(text, target="gfx942").launch(1.0, np.zeros(1, np.float32), block=1)


def test_masked_vectors():
    mask, memory = "<4 x i1> <i1 true, i1 false, i1 true, i1 true>", np.int32([10, 20, 30, 0, 0, 0, 0])
    body = f"""%v = call <4 x i32> @llvm.masked.expandload.v4i32({GLOBAL} %p, {mask}, <4 x i32> splat (i32 5))
        %sum = call i32 @llvm.vp.reduce.add.v4i32(i32 100, <4 x i32> %v, {mask}, i32 3)
        %w = insertelement <4 x i32> %v, i32 %sum, i32 0
        %q = getelementptr i32, {GLOBAL} %p, i32 3
        call void @llvm.masked.compressstore.v4i32(<4 x i32> %w, {GLOBAL} %q, {mask})"""
    launch(f"{GLOBAL} %p", body, memory)
    assert memory.tolist() == [10, 20, 30, 130, 20, 30, 0]


@pytest.mark.parametrize(
    ("call", "wanted"),
    {
        "ctlz.i128(i128 A, i1 true)": 57,
        "cttz.i128(i128 A, i1 true)": 3,
        "ctpop.i128(i128 B)": 128 - 65,
        "abs.i128(i128 B, i1 true)": 1 << 65,
        "smin.i128(i128 A, i128 B)": -(1 << 65),
        "umin.i128(i128 A, i128 B)": (1 << 70) + 8,
        "bswap.i128(i128 A)": 8 << 120 | 64 << 56,
        "bitreverse.i128(i128 A)": 1 << 124 | 1 << 57,
        "fshl.i128(i128 A, i128 B, i128 130)": (1 << 72) + 32 + 3,
        "fshr.i128(i128 A, i128 B, i128 4)": (1 << 127) + (1 << 124) - (1 << 61),
        "uadd.sat.i128(i128 A, i128 B)": -1,
        "ssub.sat.i128(i128 A, i128 B)": (1 << 70) + (1 << 65) + 8,
        "scmp.i128.i128(i128 B, i128 A)": -1,
    }.items(),
)
def test_integer_intrinsics_on_128_bits(call, wanted):
    text, out = call.replace("A", str((1 << 70) + 8)).replace("B", str(-(1 << 65))), np.zeros(16, np.uint8)
    launch(f"{GLOBAL} %p", f"%r = call i128 @llvm.{text}\nstore i128 %r, {GLOBAL} %p, align 1", out)
    assert int.from_bytes(out.tobytes(), "little") == wanted % (1 << 128)


def test_a_wide_product_overflows():
    body = """%wide = zext i64 %x to i128
        %both = call {i128, i1} @llvm.smul.with.overflow.i128(i128 %wide, i128 %wide)
        %r = extractvalue {i128, i1} %both, 1"""
    assert evaluate("i64 %x", body, "i1", np.uint64([1 << 63, 3 << 62])).tolist() == [False, True]


def test_what_the_target_lacks_is_refused():
    with pytest.raises(simgpu.InputError, match=r"gfx942 does not have v_prng_b32.*gfx950"):
        call("i32", "prng.b32", WORDS[0], target="gfx942")
    with pytest.raises(simgpu.InputError, match=r"gfx1100 does not have this instruction"):
        call("i64", "s.memtime", target="gfx1100")
