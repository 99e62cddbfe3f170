"""Older spellings, chatter, unknown operations and damaged text."""

import pytest

from simgpu.errors import InputError
from simgpu.ir.attributes import Opaque
from simgpu.ir.mlir import UNREAD, fields, parameters, print_mlir, read_attribute, read_mlir
from simgpu.program.types import F32
from tests.ir.oracle import assert_same, real_prints

ARGUMENTS = (
    "%i: i32, %x: index, %f: f32, %v: vector<4xf32>, %h: vector<4xf16>, %m: memref<8xf32>, %t: tensor<8xf32>, "
    "%w: vector<8xi32>, %r: !llvm.ptr<8>, %wide: vector<16xf16>, %acc: vector<8xf32>"
)
MFMA = "vector<4xf16>, vector<4xf16>, vector<4xf32>"
KERNEL = "func.func @kernel(%a: f32) {\n  %0 = arith.addf %a, %a : f32\n  return\n}\n"


def function(body):
    constants = "%one = llvm.mlir.constant(1 : i32) : i32  %yes = llvm.mlir.constant(true) : i1"
    return f"func.func @f({ARGUMENTS}) {{ {constants}\n{body}\nreturn\n}}"


@pytest.mark.parametrize(
    ("old", "today"),
    [
        ("%0 = vector.splat %f : vector<4xf32>", "%0 = vector.broadcast %f : f32 to vector<4xf32>"),
        (
            "%0 = vector.extractelement %v[%i : i32] : vector<4xf32>",
            "%at = arith.index_cast %i : i32 to index  %0 = vector.extract %v[%at] : f32 from vector<4xf32>",
        ),
        (
            "%0 = vector.insertelement %f, %v[%x : index] : vector<4xf32>",
            "%0 = vector.insert %f, %v [%x] : f32 into vector<4xf32>",
        ),
        ("memref.assume_alignment %m, 64 : memref<8xf32>", "%0 = memref.assume_alignment %m, 64 : memref<8xf32>"),
        (
            '"memref.assume_alignment"(%m) <{alignment = 64 : i32}> : (memref<8xf32>) -> ()',
            "%0 = memref.assume_alignment %m, 64 : memref<8xf32>",
        ),
        ('%0 = "gpu.thread_id"() <{dimension = #gpu<dim y>}> : () -> index', "%0 = gpu.thread_id y"),
        (
            "%0 = amdgpu.mfma %h * %h + %v {blocks = 1 : i32, k = 16 : i32, m = 16 : i32, n = 16 : i32} "
            f"blgp = rotate_16_right : {MFMA}",
            f"%0 = amdgpu.mfma 16x16x16 %h * %h + %v blgp(rotate_16_right) : {MFMA}",
        ),
        (
            "%0 = amdgpu.wmma %wide * %wide + %acc : vector<16xf16>, vector<16xf16>, vector<8xf32>",
            "%0 = amdgpu.wmma 16x16x16 %wide * %wide + %acc : vector<16xf16>, vector<16xf16>, vector<8xf32>",
        ),
        (
            f"%0 = rocdl.mfma.f32.16x16x16f16 %h, %h, %v, %one, %one, %one : ({MFMA}, i32, i32, i32) -> vector<4xf32>",
            f"%0 = rocdl.mfma.f32.16x16x16f16 %h, %h, %v, 1, 1, bcast_first_32 : ({MFMA}) -> vector<4xf32>",
        ),
        (
            "%0 = rocdl.wmma.i32.16x16x16.iu8 %yes, %i, %yes, %one, %w, %yes "
            ": (i1, i32, i1, i32, vector<8xi32>, i1) -> vector<8xi32>",
            "%0 = rocdl.wmma.i32.16x16x16.iu8 %i, %one, %w <signA = true, signB = true, clamp = true> "
            ": (i32, i32, vector<8xi32>) -> vector<8xi32>",
        ),
        ("%0 = rocdl.cvt.pk.fp8.f32 %f, %f -> %i[%yes] : i32", "%0 = rocdl.cvt.pk.fp8.f32 %f, %f -> %i[true] : i32"),
        (
            "rocdl.raw.ptr.buffer.atomic.fadd %f, %r, %i, %i, %one : f32",
            "%0 = rocdl.raw.ptr.buffer.atomic.fadd %f, %r, %i, %i, 1 : f32",
        ),
        ("rocdl.waitcnt -7937  rocdl.sched.barrier 6", "rocdl.s.waitcnt -7937  rocdl.sched.barrier valu|salu"),
        (
            "%0 = amdgpu.raw_buffer_load {boundsCheck = false} %m[%i] sgprOffset %one : memref<8xf32>, i32 -> f32",
            "%0 = amdgpu.raw_buffer_load boundsCheck(false) %m[%i] sgprOffset(%one) : memref<8xf32>, i32 -> f32",
        ),
        (
            "%0 = linalg.max ins(%t, %t : tensor<8xf32>, tensor<8xf32>) outs(%t : tensor<8xf32>) -> tensor<8xf32>",
            "%0 = linalg.elementwise <max_signed> ins(%t, %t : tensor<8xf32>, tensor<8xf32>) "
            "outs(%t : tensor<8xf32>) -> tensor<8xf32>",
        ),
        (
            "%0 = bufferization.to_memref %t : memref<8xf32>",
            "%0 = bufferization.to_buffer %t : tensor<8xf32> to memref<8xf32>",
        ),
        (
            "%0 = flow.dispatch.workload.ordinal %x, 1 : index",
            "%0 = iree_tensor_ext.dispatch.workload.ordinal %x, 1 : index",
        ),
    ],
)
def test_an_old_spelling_reads_as_todays_generic_form(old, today):
    assert_same(read_mlir(function(old)), read_mlir(real_prints(function(today))[1]))


@pytest.mark.parametrize(
    "text",
    [
        f"I am a debug print\n%5 = vector.step : vector<1xindex>\n{KERNEL}\niree-compile: done\n",
        "\ufeff" + KERNEL.replace("\n", "\r\n"),
        f'{KERNEL}a.mlir:1:1: error: no\nfunc.func @f() {{\n^\na.mlir:1:1: note: see current operation: \n"func.func"() ({{\n  "a.b"() : () -> ()\n}}) : () -> ()\n',  # noqa: E501
        KERNEL.replace("f32", "!real").replace("return", "return loc(#there)") + '!real = f32\n#there = loc("a":1:2)\n',
        KERNEL.replace("\n", " "),
        f"module {{\n{KERNEL}}}",
    ],
    ids=["chatter", "windows", "diagnostics", "late aliases", "one line", "module"],
)
def test_what_surrounds_the_ir_changes_nothing(text):
    assert_same(read_mlir(text), read_mlir(KERNEL))


def test_the_parts_of_a_split_file_have_their_own_aliases():
    parts = read_mlir("// -----\n".join(f"!t = {type}\n{KERNEL.replace('f32', '!t')}" for type in ("f16", "f64")))
    assert [str(op.result.type) for op in parts.walk() if op.name == "arith.addf"] == ["f16", "f64"]


def test_lines_that_repeat_keep_their_own_names_lines_and_attributes():
    body = "\n".join(f"%r{n}:2 = arith.mulsi_extended %i, %one : i32" for n in range(3))
    ops = read_mlir(function(body), first_line=10).body.ops[0].body.ops[2:5]
    assert [(op.line, op.results[1].name, op.results[1].op is op) for op in ops] == [
        (11 + n, f"%r{n}#1", True) for n in range(3)
    ]
    assert ops[1].attributes is not ops[2].attributes


def test_an_unknown_operation_is_kept_with_the_functions_in_it():
    module = read_mlir(f"""
        func.func @host(%a: f32) {{
          %0 = odd.thing<%a> with(%a as %inner: f32) {{
            odd.use %inner [
              1, 2]
            {KERNEL}
          }} => !odd.type
          %1 = arith.negf %0 : f32
          return
        }}""")
    odd = module.body.ops[0].body.ops[0]
    assert (odd.name, odd.line, odd.result.type) == ("odd.thing", 3, F32)
    assert odd.attributes[UNREAD].endswith("=> !odd.type")
    assert [op.name for op in odd.body.ops] == ["odd.use", "func.func"]
    with pytest.raises(InputError, match=r"line 3: odd\.thing: .* cannot be printed"):
        print_mlir(module)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("%0 = arith.addf %f, %nothing : f32", "line 2: %nothing is not defined"),
        (
            "%0 = arith.addf %f, %f : f32\n%1 = arith.addf %f, %i : f32",
            "line 3: arith.addf: %i is used as f32, but it is i32",
        ),
        ("%0 = arith.negf %f : f32\n%0 = arith.negf %f : f32", "line 3: %0 is defined twice"),
        ("%0 = arith.negf %1 : f32\n%1 = arith.negf %f : f32", "line 2: .*%1 is used before it is defined"),
        ("scf.if %yes { %0 = arith.negf %f : f32 }\n%1 = arith.negf %0 : f32", "line 3: %0 is not defined"),
        ("%0 = arith.addf %f %f : f32", "line 2: arith.addf: expected ',', found '%f'"),
        ("%0 = arith.cmpi less, %i, %i : i32", "expected one of eq, ne"),
        ("%0 = arith.constant 256 : i8", "256 does not fit in i8"),
        ("%0 = arith.constant dense<[1, 2, 3]> : vector<2xi8>", "do not have the shape"),
        ("%0 = affine.apply #nowhere(%x)", "the alias #nowhere is not defined"),
        ("cf.br ^nowhere", r"line 2: the block \^nowhere is not defined"),
        ("cf.br ^next(%i : i32)\n^next(%y: f32):", r"line 2: cf.br: it passes \(i32\), but the block takes \(f32\)"),
        ("%0 = scf.if %yes -> (f32) {\n} else {\n}", r"it passes \(\), but scf.if takes \(f32\)"),
        ("some words of another thread", "line 2: .*expected .*operation"),
        ("}", "line 4: this '}' closes nothing"),
        ("scf.if %yes {" * 100, "regions are nested more than 64 deep"),
        ('"a.b"() {c = ' + "[" * 5000, "nested more than 64 deep"),
        ("%0 = ub.poison : " + "tuple<" * 5000, "nested more than 64 deep"),
        ("%0 = affine.apply affine_map<(d) -> (" + "d + " * 5000 + "d)>(%x)", "more than 200 terms"),
        (
            f"%0 = rocdl.mfma.f32.16x16x16f16 %h, %h, %v, %i, %i, %i : ({MFMA}, i32, i32, i32) -> vector<4xf32>",
            r"%i \(cbsz\) must be a constant",
        ),
    ],
    ids=lambda text: text[:30],
)
def test_damage_is_named_with_its_line(body, message):
    with pytest.raises(InputError, match=message):
        read_mlir(function(body))


def test_no_truncation_is_read_quietly():
    text = KERNEL.strip()
    declaration = range(text.index(")") + 1, text.index("{") + 1)  # a whole function, though without a body
    for end in (end for end in range(len(text)) if end not in declaration):
        with pytest.raises(InputError):
            read_mlir(text[:end])
    with pytest.raises(InputError):
        read_mlir(text.partition("\n")[2])


@pytest.mark.parametrize(
    ("aliases", "message"),
    [
        ("#a0 = [#a0]", "nested more than"),
        ("#a40 = 1\n" + "\n".join(f"#a{n} = [#a{n + 1}, #a{n + 1}]" for n in range(40)), "aliases expand to more than"),
    ],
)
def test_aliases_cannot_run_away(aliases, message):
    with pytest.raises(InputError, match=message):
        read_mlir(f"{aliases}\nmodule attributes {{a.b = #a0}} {{}}")


def test_fields_and_parameters():
    info = read_attribute(
        "#iree_codegen.translation_info<pipeline = Fuse workgroup_size = [64, 1] subgroup_size = 32, {depth = 2}>"
    )
    assert fields(info) == {"pipeline": "Fuse", "workgroup_size": (64, 1), "subgroup_size": 32, "depth": 2}
    target = read_attribute('#a.target<"gfx942", MMA_1, wgp = <compute = fp64|fp32, mma = [<A>], type = f32>>')
    assert parameters(target) == ["gfx942", "MMA_1"]
    assert fields(fields(target)["wgp"]) == {"compute": "fp64|fp32", "mma": (Opaque("", "A"),), "type": F32}
