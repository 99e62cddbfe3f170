"""IREE's kinds, against real IREE: where it puts each element, and which instructions it lowers to."""

import re

import numpy as np
import pytest

import simgpu
from simgpu.frontends.mlir.inner_tiled.kinds import read_kind
from simgpu.ir.attributes import Opaque
from simgpu.machine.targets import find_target
from simgpu.numerics.matrix.plans import dtype_of
from tests.matrix.cases import INSTRUCTIONS, bits, ordinary
from tests.matrix.kernels import function
from tests.support import iree

FP4 = "lhs_elem_type = f4E2M1FN, rhs_elem_type = f4E2M1FN, acc_elem_type = f32"
UNROLLED = "intrinsics_m = 2, subgroups_m = 2, intrinsics_n = 3, subgroups_n = 2, intrinsics_k = 2"
SAMPLE = [
    ("gfx942", "mma_layout<MFMA_F32_32x32x8_F16, col_major = true>"),
    ("gfx942", "mma_layout<MFMA_F32_16x16x32_F8E4M3FNUZ_F8E5M2FNUZ, col_major = true>"),
    ("gfx942", "mma_layout<MFMA_F32_32x32x4x2B_F16>"),
    ("gfx1100", "mma_layout<WMMAR3_F16_16x16x16_F16>"),
    ("gfx1201", "mma_layout<WMMAR4_F32_16x16x16_F16, col_major = true>"),
    ("gfx942", "virtual_mma_layout<VMFMA_F32_16x16x32_F16, col_major = true>"),
    ("gfx942", "virtual_mma_layout<VMFMA_F32_32x32x16_F16>"),
    ("gfx942", "virtual_mma_layout<VMFMA_F32_16x16x32_F8E4M3FNUZ>"),
    ("gfx942", "virtual_mma_layout<VMFMA_F32_32x32x16_F8E4M3FNUZ>"),
    ("gfx950", f"scaled_mma_layout<intrinsic = MFMA_SCALE_F32_32x32x64_B32, {FP4}, col_major = true>"),
    ("gfx942", f"data_tiled_mma_layout<intrinsic = MFMA_F32_32x32x8_F16, {UNROLLED}>"),
    ("gfx942", "data_tiled_mma_layout<intrinsic = MFMA_F32_16x16x4_F32, subgroups_m = 2, subgroups_k = 2>"),
    ("gfx1100", f"data_tiled_mma_layout<intrinsic = WMMAR3_F32_16x16x16_F16, {UNROLLED}>"),
    (
        "gfx942",
        f"data_tiled_mma_layout<intrinsic = MFMA_I32_16x16x32_I8, {UNROLLED}, "
        "operands_interleaving_intrinsics_k = [0, 1]>",
    ),
    (
        "gfx950",
        f"data_tiled_scaled_mma_layout<intrinsic = MFMA_SCALE_F32_16x16x128_B32, {FP4}, {UNROLLED}, "
        "operands_interleaving_intrinsics_m = [2], operands_interleaving_intrinsics_n = [3], "
        "operands_interleaving_intrinsics_k = [2, 3]>",
    ),
    (
        "gfx950",
        f"data_tiled_scaled_mma_layout<intrinsic = MFMA_SCALE_F32_16x16x128_B32, {FP4}, intrinsics_m = 2, "
        "subgroups_n = 2, unswizzled_operands = [0, 1]>",
    ),
]


def kind_of(target, text):
    name, _, body = text[:-1].partition("<")
    return read_kind(Opaque(f"iree_gpu.{name}", body), find_target(target))


def types_of(kind):
    instruction = kind.instruction
    inputs = [instruction.a, instruction.b][:: -1 if kind.col_major else 1]
    return [*inputs, *["f8E8M0FNU"] * 2 * instruction.scaled, instruction.c]


def inner_tiled(text, kind, container, inner_shapes, outer, distributed):
    """Outer dimensions m, n and k, with rhs transposed. Gives the function and its operands' shapes."""
    maps = ["m, k, b", "n, k, b", "m, k", "n, k", "m, n"] if kind.instruction.scaled else ["m, k", "n, k", "m, n"]
    dims = "m, n, k, b" if kind.instruction.scaled else "m, n, k"
    shapes = [(*(outer.get(dim, 1) for dim in each.split(", ")), *inner) for each, inner in zip(maps, inner_shapes)]
    types = [f"{container}<{'x'.join(map(str, shape))}x{type}>" for shape, type in zip(shapes, types_of(kind))]
    iterators = ["parallel", "parallel", "reduction", "reduction"][: dims.count(",") + 1]
    semantics = f"distributed = {distributed}, opaque = {distributed or 'data_tiled' not in text}".lower()
    operation = f"""%d = iree_codegen.inner_tiled ins({", ".join(f"%{at}" for at in range(len(maps) - 1))})
      outs(%{len(maps) - 1}) <indexing_maps = [{", ".join(f"affine_map<({dims}) -> ({each})>" for each in maps)}],
      iterator_types = [{", ".join(f"#linalg.iterator_type<{each}>" for each in iterators)}], kind = #iree_gpu.{text},
      semantics = #iree_gpu.mma_semantics<{semantics}>>
      : {", ".join(types[:-1])} into {types[-1]}"""
    return function(types, types[-1], operation), shapes


def run(text, target, wave, arguments):
    launched = simgpu.parse(text, target=target, entry="kernel").launch(*arguments, block=wave, wave=wave, check=False)
    return launched.results[0]


@pytest.mark.parametrize(("target", "text"), SAMPLE)
def test_it_gives_the_bits_of_irees_own_lowering(target, text):
    kind = kind_of(target, text)
    slots = [held.shape[1:] for held in kind.holdings]
    source, shapes = inner_tiled(text, kind, "vector", slots, {"m": 2, "k": 2}, True)
    passes = "builtin.module(func.func(iree-gpu-unroll-to-intrinsics,iree-gpu-lower-ops))"
    loads_amdgpu = "func.func private @unused() { amdgpu.lds_barrier return }"
    lowered = iree("iree-opt", f"--pass-pipeline={passes}", text=source + loads_amdgpu).stdout
    assert "inner_tiled" not in lowered
    rng = np.random.default_rng(0)
    arguments = [ordinary(rng, type, (kind.wave, *shape)) for type, shape in zip(types_of(kind), shapes)]
    ours, theirs = (run(each, target, kind.wave, arguments) for each in (source, lowered))
    np.testing.assert_array_equal(bits(ours), bits(theirs))


def slices_by_thread(text, threads):
    """For each `extract_slice` of a distributed function: [thread, slot] = a flat index into its source."""
    values = {re.search(r"scf.forall \((%\w+)\)", text)[1]: np.arange(threads)}

    def numbers(items):
        return [values[item] if item[0] == "%" else int(item) for item in items.split(", ")]

    for line in text.splitlines():
        name = re.match(r"\s*(%\w+)?", line)[1]
        if found := re.search(r"constant (\d+) : index|index_hint (%[\w#]+)", line):
            (values[name],) = numbers(found[1] or found[2])
        elif found := re.search(r"divui (.*) :", line):
            values[name] = np.floor_divide(*numbers(found[1]))
        elif found := re.search(r"delinearize_index (\S+) into \((.*)\)", line):
            digits = np.unravel_index(values[found[1]], [threads, *numbers(found[2])])
            values |= {f"{name}#{at}": digit for at, digit in enumerate(digits)}
        elif found := re.search(r"linearize_index disjoint \[(.*)\] by \((.*)\)", line):
            values[name] = np.ravel_multi_index(numbers(found[1]), numbers(found[2]))
        elif found := re.search(r"extract_slice %\w+\[(.*?)\] \[(.*?)\] .* : tensor<([\dx]*)x", line):
            within = np.indices(numbers(found[2])).reshape(found[2].count(",") + 1, -1)
            places = [np.reshape(start, (-1, 1)) + offsets for start, offsets in zip(numbers(found[1]), within)]
            yield np.ravel_multi_index(places, [int(size) for size in found[3].split("x")])


# IREE cannot expand the tiles of a virtual kind whose lanes hold several runs, and so cannot distribute them.
@pytest.mark.parametrize(("target", "text"), [each for each in SAMPLE if not re.search("VMFMA.*(32x32|F8)", each[1])])
def test_threads_hold_what_iree_distributes_to_them(target, text):
    kind = kind_of(target, text)
    source, _ = inner_tiled(text, kind, "tensor", kind.shapes, {}, False)
    threads = len(kind.holdings[0])
    info = (
        f"#iree_codegen.translation_info<pipeline = #iree_gpu.pipeline<TileAndFuse> workgroup_size = [{threads}, 1, 1]>"
    )
    source = source.replace(" {\n", f" attributes {{translation_info = {info}}} {{\n", 1)
    passes = (
        "builtin.module(func.func(iree-gpu-expand-undistributed-inner-tiles,iree-gpu-distribute-inner-tiled-to-lanes))"
    )
    lowered = iree("iree-opt", f"--pass-pipeline={passes}", "--mlir-print-local-scope", text=source).stdout
    for theirs, ours in zip(slices_by_thread(lowered, threads), kind.holdings, strict=True):
        np.testing.assert_array_equal(ours, theirs)


def test_older_data_tiled_kinds_are_told_by_their_tiles():
    attribute = Opaque("iree_gpu.data_tiled_mma_layout", "intrinsic = MFMA_F32_16x16x16_F16, unroll_k = 2")
    older = ((4, 16, 2, 4), (4, 16, 2, 4), (4, 16, 4))
    assert read_kind(attribute, find_target("gfx942"), older).shapes == older
    assert read_kind(attribute, find_target("gfx942")).shapes[0] == (2, 4, 16, 4)


@pytest.mark.parametrize("instruction", [each for each in INSTRUCTIONS if each.iree_name and not each.scaled], ids=str)
def test_every_intrinsic_multiplies_the_tiles_that_iree_describes(instruction):
    target, text = instruction.target.name, f"mma_layout<{instruction.iree_name}>"
    kind, rng = kind_of(target, text), np.random.default_rng(0)
    tiles = [rng.integers(0, 3, shape).astype(dtype_of(type)) for type, shape in zip(types_of(kind), kind.shapes)]
    source, _ = inner_tiled(text, kind, "vector", [held.shape[1:] for held in kind.holdings], {}, True)
    d = run(source, target, kind.wave, [tile.ravel()[held][:, None, None] for tile, held in zip(tiles, kind.holdings)])
    a, b, c = (tile.astype(np.float64) for tile in tiles)
    np.testing.assert_array_equal(d[:, 0, 0].astype(np.float64), (a @ b + c).ravel()[kind.holdings[2]])


def test_an_older_multi_mma_keeps_the_unused_halves_of_rdna3s_accumulator():
    operation = """%d = iree_gpu.multi_mma %0, %1, %2 {indexing_maps = [affine_map<() -> ()>, affine_map<() -> ()>,
      affine_map<() -> ()>], iterator_types = [], kind = #iree_gpu.mma_layout<WMMA_F16_16x16x16_F16>}
      : vector<16xf16>, vector<16xf16> into vector<16xf16>"""
    ones = np.ones(16, np.float16)
    d = run(function(["vector<16xf16>"] * 3, "vector<16xf16>", operation), "gfx1100", 32, [ones, ones, np.cumsum(ones)])
    assert (d[:, ::2] == np.arange(17, 33, 2)).all()
