"""Invalid IR is refused with its line, and MLIR agrees that it is invalid."""

import pytest

import simgpu
from simgpu.ir.mlir import read_mlir
from simgpu.ir.verifier import verify
from simgpu.machine.targets import find_target
from simgpu.verify.reference import Source, Tolerance
from simgpu.verify.trials import seeded_trials
from tests.ir.oracle import real_prints
from tests.llvm.support import kernel_text
from tests.support import ROOT, simgpu_command

_GIVEN = "%i: i32, %n: index, %f: f32, %p: i1, %v: vector<4xf32>, %w: vector<2x4xf32>, "
_GIVEN += "%m: memref<4x8xf32>, %t: tensor<4x8xf32>"
_INVALID = {
    "%r = vector.constant_mask [2] : vector<i1>": "lie outside",
    "%r = amdgpu.packed_trunc_2xfp8 %f, %f into undef[word 0] : f32 to vector<3xf8E4M3FNUZ>": "shape must be 4",
    "%r = tensor.extract_slice %t[-1, 0] [1, 8] [1, 1] : tensor<4x8xf32> to tensor<8xf32>": "an offset is negative",
    "%r = vector.reduction <add>, %v fastmath<quick> : vector<4xf32> into f32": "attribute fastmath",
    "%r = arith.extsi %i : i32 to i8": "must be wider",
    "%r = arith.extui %i : i32 to i32": "must be wider",
    "%r = arith.trunci %i : i32 to i64": "must be narrower",
    "%r = arith.truncf %f : f32 to f64": "must be narrower",
    "%r = arith.extf %v : vector<4xf32> to vector<2xf64>": "the same shape",
    "%r = arith.bitcast %f : f32 to i16": "differ in width",
    "%r = arith.index_cast %i : i32 to i64": "between index and an integer",
    "%r = arith.addi %f, %f : f32": "where an integer belongs",
    "%r = math.exp %i : i32": "where a float belongs",
    "%r = arith.mulf %f, %f fastmath<quick> : f32": "attribute fastmath",
    '%r = "arith.addf"(%f, %f) : (f32, f32) -> f16': "%r is f16, where f32 belongs",
    '%r = "arith.addi"(%i) : (i32) -> i32': "cannot have 1 operand",
    '"arith.negf"(%f) : (f32) -> ()': "cannot have 0 results",
    '%r = "arith.cmpi"(%i, %i) : (i32, i32) -> i1': "predicate is missing",
    '%r = "arith.cmpi"(%i, %i) {predicate = 12} : (i32, i32) -> i1': "attribute predicate",
    '%r = "arith.constant"() {value = 1.5 : f32} : () -> i32': "not of its result's type",
    '"scf.if"(%p) : (i1) -> ()': "cannot have 0 regions",
    '%r = "memref.alloc"(%n) {operandSegmentSizes = array<i32: 0, 0>} : (index) -> memref<?xf32>': "SegmentSizes",
    "%r = memref.alloc() : memref<?xf32>": "each dynamic size",
    "%r = memref.load %m[%n] : memref<4x8xf32>": "an index for each",
    "%r = memref.cast %m : memref<4x8xf32> to memref<8x4xf32>": "the same shape",
    "%r = memref.subview %m[1, 0] [2, 4] [1, 1] : memref<4x8xf32> to memref<2x4xf32>": "the layout",
    "%r = tensor.collapse_shape %t [[0, 1]] : tensor<4x8xf32> into tensor<31xf32>": "its shape must be 32",
    "%r = tensor.extract_slice %t[0, 0] [2, 4] [1, 1] : tensor<4x8xf32> to tensor<4x2xf32>": "its sizes",
    "%r = vector.extract %v[4] : f32 from vector<4xf32>": "lies outside",
    "%r = vector.shape_cast %w : vector<2x4xf32> to vector<7xf32>": "number of elements",
    "%r = vector.transpose %w, [0, 0] : vector<2x4xf32> to vector<2x2xf32>": "not a permutation",
    "%r = vector.broadcast %v : vector<4xf32> to vector<4x2xf32>": "does not stretch",
    "%r = vector.reduction <xor>, %v : vector<4xf32> into f32": "not a way to combine f32",
    "%r = linalg.transpose ins(%t : tensor<4x8xf32>) outs(%t : tensor<4x8xf32>) permutation = [1, 0]": "must be 8x4",
    "%r = linalg.fill ins(%m : memref<4x8xf32>) outs(%t : tensor<4x8xf32>) -> tensor<4x8xf32>": "one element",
    "scf.index_switch %n case 0 {} case 0 {} default {}": "one region for each case",
    "%r = llvm.sext %i : i32 to i16": "must be wider",
    "%r = func.call @f(%i) : (i32) -> i32": "@f is not a function of type",
}


def _function(line):
    return f"func.func @f({_GIVEN}) {{\n{line}\nreturn\n}}"


@pytest.mark.parametrize(("line", "cause"), _INVALID.items())
def test_invalid_mlir_is_refused(line, cause):
    from iree.compiler.ir import MLIRError

    with pytest.raises(MLIRError):
        real_prints(_function(line))
    with pytest.raises(simgpu.InputError, match=f"line 2: .*invalid IR: .*{cause}"):
        simgpu.parse(_function(line), target="gfx942")


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("%r = sext i32 %tid to i8", "must be wider"),
        ("%r = fptrunc float 1.0 to double", "must be narrower"),
        ("%r = fadd i32 %tid, 1", "where a float belongs"),
        ("%r = bitcast i32 %tid to i64", "differ in size"),
        ("%r = select i1 true, i32 1, i8 1", "where i32 belongs"),
        ("%r = call i32 @llvm.smax.i32(i32 %tid)", "cannot have 1 operand"),
        ("%r = load i32, i32 %tid", "where a pointer belongs"),
        ("%r = xor nsw i32 %tid, 1", "xor cannot be `nsw`"),
        ("switch i32 %tid, label %a [ i32 1, label %a i32 1, label %a ]\na:", "the same case twice"),
        ("%r = load i32, ptr null, align 3", "attribute alignment"),
        ("call void @llvm.memset.p0.i64(ptr align 3 null, i8 0, i64 0, i1 false)", "attribute llvm.align"),
        ("%r = load i32, ptr addrspace(1) @tile", "@tile is a .*3"),
        ("%r = call i1 @llvm.is.fpclass.f32(float 1.0, i32 1024)", "attribute bit"),
        ("fence monotonic", "cannot be monotonic"),
        ("%r = call float @__ocml_exp_f32(i32 %tid)", "is f32, where i32 belongs"),
    ],
)
def test_invalid_llvm_ir_is_refused(body, cause):
    text = kernel_text("", body, "declare float @__ocml_exp_f32(i32)\n@tile = addrspace(3) global i32 undef")
    with pytest.raises(simgpu.InputError, match=f"line 3: .*invalid IR: .*{cause}"):
        simgpu.parse(text, target="gfx942").launch(block=1)


def test_a_matmuls_map_cannot_name_a_loop_twice():
    maps = ", ".join(f"affine_map<(m, n, k) -> ({axes})>" for axes in ("m, k", "k, k", "m, n"))
    text = f"""func.func @f(%a: tensor<4x4xf32>) -> tensor<4x4xf32> {{
      %r = linalg.matmul indexing_maps = [{maps}] ins(%a, %a : !t, !t) outs(%a : !t) -> !t
      return %r : !t
    }}""".replace("!t", "tensor<4x4xf32>")
    with pytest.raises(simgpu.InputError, match="cannot name a loop twice"):
        simgpu.parse(text, target="gfx942")


def test_a_value_must_be_defined_on_every_path_to_its_use():
    body = "%p = icmp eq i32 %tid, 0\nbr i1 %p, label %a, label %b\na:\n%x = add i32 %tid, 1\nbr label %b\nb:\n"
    with pytest.raises(simgpu.InputError, match=r"line 9: .*%x is not defined on every path"):
        simgpu.parse(kernel_text("", f"{body}%y = add i32 %x, 1"), target="gfx942")


def test_only_what_the_kernel_reaches_must_be_valid():
    text = _function("%r = arith.extsi %i : i32 to i8") + "\nfunc.func @g() {\nreturn\n}"
    assert simgpu.parse(text, target="gfx942", entry="g").launch().results == []


def test_what_mlir_accepts_is_valid_in_both_forms():
    examples = [path.read_text() for path in sorted(ROOT.glob("tests/ir/examples/*.mlir"))]
    for text in (part for example in examples for part in example.split("// -----")):
        for printed in real_prints(text):
            verify(read_mlir(printed).walk())


@pytest.mark.parametrize("command", ["opt", "compile --target gfx942", "verify --target gfx942"])
def test_the_compiler_and_the_reference_refuse_it_too(tmp_path, command):
    (path := tmp_path / "in.mlir").write_text("""func.func @f(%a: tensor<4xi32>) -> tensor<4xi8> {
      %r = arith.extsi %a : tensor<4xi32> to tensor<4xi8>
      return %r : tensor<4xi8>
    }""")
    outcome = simgpu_command(*command.split(), path)
    assert outcome.status == 2 and "in.mlir:2: arith.extsi: invalid IR" in outcome.err + outcome.out


def test_inlining_past_the_limit_is_refused_before_it_starts():
    def doubling(depth):
        calls = (
            f"func.func @g{n}() {{\ncall @g{n + 1}() : () -> ()\ncall @g{n + 1}() : () -> ()\nreturn\n}}\n"
            for n in range(depth)
        )
        return "".join(calls) + f"func.func @g{depth}() {{\nreturn\n}}"

    simgpu.parse(doubling(18), target="gfx942")
    with pytest.raises(simgpu.InputError, match=r"line 1: .*more than 2,000,000 operations"):
        simgpu.parse(doubling(40), target="gfx942")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("%r = func.call @declared(%a) : (tensor<4xf32>) -> tensor<4xf32>", "@declared as a function"),
        ("%r = func.call @f(%a) : (tensor<4xf32>) -> tensor<4xf32>", "recursion"),
        ("%r = arith.constant dense<[4, 1]> : vector<2xindex>", "vectors"),
    ],
)
def test_the_reference_refuses_valid_ir_that_it_cannot_evaluate(line, cause):
    module = read_mlir(f"""func.func @f(%a: tensor<4xf32>) -> tensor<4xf32> {{
      {line}
      return %a : tensor<4xf32>
    }}
    func.func private @declared(tensor<4xf32>) -> tensor<4xf32>""")
    with pytest.raises(simgpu.InputError, match=f"line 2: .*{cause}"):
        seeded_trials(Source(module.body.ops[0], module), Tolerance(find_target("gfx942")), seed=0)
