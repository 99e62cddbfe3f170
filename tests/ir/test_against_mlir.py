"""Real MLIR's custom and generic prints read as the same IR, and it accepts ours."""

import gzip
import re
from pathlib import Path

import pytest

from simgpu.ir.attributes import UNIT, Float, Opaque
from simgpu.ir.core import Block, Op, Region, Value
from simgpu.ir.dumps import split_dumps
from simgpu.ir.mlir import UNREAD, print_mlir, read_mlir
from simgpu.ir.mlir.structured import SUBSCRIPTS, named_maps
from simgpu.ir.types import FunctionType
from simgpu.program.types import F32, I32, VectorType
from tests.ir.oracle import assert_agrees_with_mlir, assert_same, real_prints
from tests.support import SHARED, iree

EXAMPLES = {
    f"{path.stem}-{index}": part
    for path in sorted((Path(__file__).parent / "examples").glob("*.mlir"))
    for index, part in enumerate(path.read_text().split("// -----"))
}
GONE_FROM_MLIR = re.compile(r"_transpose_|pooling_(ncw|nchw)_(min|\w+unsigned)|pooling_ndhwc_\w+unsigned")


@pytest.mark.parametrize("name", EXAMPLES)
def test_examples(name):
    custom = assert_agrees_with_mlir(EXAMPLES[name])
    assert [op.name for op in read_mlir(EXAMPLES[name]).walk()] == [op.name for op in read_mlir(custom).walk()]


@pytest.mark.parametrize("name", ["arithmetic-0", "memory-0", "memory-1", "machine-0"])
def test_prints_are_spelled_as_mlir_spells_them(name):
    def lines(text):
        return [re.sub(r"%[\w#:-]+(, %[\w:-]+)*(?= = )|%[\w#-]+", "%", line) for line in text.strip().splitlines()]

    from iree.compiler import ir

    real = ir.Module.parse(EXAMPLES[name], ir.Context()).operation.get_asm(use_local_scope=True)
    assert lines(print_mlir(read_mlir(real))) == lines(real)


@pytest.mark.parametrize("element", ["f32", "i32"])
def test_named_operations_have_the_maps_and_bodies_of_their_generic_form(element):
    functions = []
    for name in (name for name in SUBSCRIPTS if not GONE_FROM_MLIR.search(name)):
        if name.endswith("unsigned") and element == "f32":
            continue
        ranks = [len(map.results) for map in named_maps(name, {})]
        types = [f"tensor<{'?x' * rank}{element}>" if rank else "i16" for rank in ranks[:-1]]
        output = f"tensor<{'?x' * ranks[-1]}{element}>"
        spatial = sum(letter.isupper() for letter in SUBSCRIPTS[name].split(":")[0]) * (name.count("_") > 1)
        steps = f"dense<{[2, 3, 4][:spatial]}> : tensor<{spatial}xi64>"
        functions.append(f"""
            func.func @{name}({", ".join(f"%in{at}: {type}" for at, type in enumerate(types))}, %out: {output}) {{
              %0 = linalg.{name} {f"{{strides = {steps}, dilations = {steps}}}" if spatial else ""}
                ins({", ".join(f"%in{at}" for at in range(len(types)))} : {", ".join(types)})
                outs(%out : {output}) -> {output}
              return
            }}""")
    text = "".join(functions)
    assert_same(read_mlir(text), read_mlir(real_prints(text)[1]))


def test_operations_built_in_memory_print():
    vector = VectorType((4,), F32)
    source = Value(vector, "%not a name")
    ops = [
        Op("arith.constant", [], [Value(F32, "%x")], {"value": Float(float("-inf"), F32)}),
        Op("vector.extract", [source], [Value(F32, "%x")], {"static_position": (2,)}),
        Op(
            "gpu.subgroup_reduce",
            [source],
            [Value(vector)],
            {"op": Opaque("gpu", "all_reduce_op add"), "cluster_size": 4},
        ),
        Op(
            "amdgpu.swizzle_bitmode",
            [source],
            [Value(vector)],
            {"and_mask": 1, "or_mask": 0, "xor_mask": 2, "a.b": UNIT},
        ),
        Op("rocdl.workitem.id.x", [], [Value(I32)]),
        Op("func.return"),
    ]
    attributes = {"sym_name": "made", "function_type": FunctionType((vector,), ())}
    text = print_mlir(Op("func.func", attributes=attributes, regions=[Region([Block([source], ops)])]))
    assert "%x = arith.constant 0xFF800000 : f32" in text
    assert "gpu.subgroup_reduce add %arg0 cluster(size = 4)" in text
    assert "vector.extract %arg0[2]" in iree("iree-opt", text=text).stdout


def test_locations_and_resources_as_mlir_prints_them():
    text = """
        func.func @f(%x: tensor<2xf32>) -> tensor<2xf32> {
          %0 = arith.constant dense_resource<weights> : tensor<2xf32>
          %1 = arith.addf %0, %x : tensor<2xf32>
          %2 = arith.addf %1, %x : tensor<2xf32>
          return %2 : tensor<2xf32>
        }
        {-# dialect_resources: { builtin: { weights: "0x040000000000803F000000C0" } } #-}"""
    module = read_mlir(iree("iree-opt", "--mlir-print-debuginfo", text=text).stdout)
    assert_same(module, read_mlir(text))
    assert module.body.ops[0].body.ops[0].attributes["value"].elements == (0x3F800000, 0xC0000000)


@pytest.mark.conformance
@pytest.mark.parametrize("stage", ["distributed", "gpu", "rocdl"])
@pytest.mark.parametrize("case", ["iree-gfx942-argmax-f32", "iree-gfx950-matmul-mxfp4", "iree-gfx1100-matvec-f16"])
def test_corpus_stages(case, stage):
    assert_agrees_with_mlir(gzip.decompress((SHARED / "corpus" / case / f"{stage}.mlir.gz").read_bytes()).decode())


@pytest.mark.conformance
def test_every_stage_of_the_older_releases_is_read_whole():
    paths = list(SHARED.glob("corpus/iree3.*/*.mlir.gz"))
    assert paths
    for path in paths:
        module = read_mlir(gzip.decompress(path.read_bytes()).decode())
        assert not [op.name for op in module.walk() if UNREAD in op.attributes], path


@pytest.mark.conformance
def test_every_dump_of_a_pass_log_is_read():
    log = gzip.decompress((SHARED / "corpus/iree-gfx1100-matmul-f16/passes.log.gz").read_bytes()).decode()
    for dump in {dump.text.partition("\n")[2]: dump for dump in split_dumps(log)}.values():
        functions = [op for op in read_mlir(dump.text, dump.line).walk() if op.name in ("func.func", "llvm.func")]
        assert not [op.name for function in functions for op in function.walk() if UNREAD in op.attributes], dump
