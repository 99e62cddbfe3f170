"""`gpu.subgroup_mma_*` against NumPy."""

import numpy as np
import pytest

import simgpu
from tests.ir.oracle import assert_agrees_with_mlir

DTYPES = {"f16": np.float16, "f32": np.float32, "f64": np.float64, "si8": np.int8, "ui8": np.uint8, "i32": np.int32}
C = '!gpu.mma_matrix<16x16xf32, "COp">'


def product(m, n, k, factor, total):
    """Of two tiles along k, from (1, 2) in A on. B is stored transposed."""
    a, b, c = (
        f'!gpu.mma_matrix<{rows}x{columns}x{element}, "{name}Op">'
        for rows, columns, element, name in ((m, k, factor, "A"), (k, n, factor, "B"), (m, n, total, "C"))
    )
    of_a, of_b, of_c = (
        f"memref<40x40x{factor.lstrip('su')}>",
        f"memref<{n}x{2 * k}x{factor.lstrip('su')}>",
        f"memref<{m}x{n}x{total}>",
    )
    return f"""func.func @f(%a: {of_a}, %b: {of_b}, %c: {of_c}, %start: {total}) {{
      %0 = arith.constant 0 : index
      %1 = arith.constant 1 : index
      %2 = arith.constant 2 : index
      %step = arith.constant {k} : index
      %end = arith.constant {2 * k} : index
      %first = gpu.subgroup_mma_constant_matrix %start : {c}
      %d = scf.for %k = %0 to %end step %step iter_args(%sum = %first) -> ({c}) {{
        %j = arith.addi %k, %2 : index
        %x = gpu.subgroup_mma_load_matrix %a[%1, %j] leadDimension 40 : {of_a} -> {a}
        %y = gpu.subgroup_mma_load_matrix %b[%0, %k] leadDimension {2 * k} transpose : {of_b} -> {b}
        %next = gpu.subgroup_mma_compute %x, %y, %sum b_transpose : {a}, {b} -> {c}
        scf.yield %next : {c}
      }}
      gpu.subgroup_mma_store_matrix %d, %c[%0, %0] leadDimension {n} : {c}, {of_c}
      return
    }}"""


def in_place(body, element="f32"):
    """`body` makes %y of %x. It is written as releases up to LLVM 22 spell it."""
    memref = f"memref<16x16x{element}>"
    return f"""func.func @f(%m: {memref}) {{
      %0 = arith.constant 0 : index
      %x = gpu.subgroup_mma_load_matrix %m[%0, %0] {{leadDimension = 16 : index}} : {memref} -> {C}
      {body}
      gpu.subgroup_mma_store_matrix %y, %m[%0, %0] {{leadDimension = 16 : index, transpose}} : {C}, {memref}
      return
    }}""".replace("xf32,", f"x{element},")


@pytest.mark.parametrize(
    ("target", "m", "n", "k", "factor", "total"),
    [
        ("gfx942", 16, 16, 16, "f16", "f32"),
        ("gfx1100", 32, 8, 16, "f16", "f16"),
        ("gfx1201", 16, 16, 16, "si8", "i32"),
        ("gfx90a", 8, 32, 16, "ui8", "i32"),
        ("gfx942", 8, 8, 4, "f64", "f64"),
    ],
)
def test_a_product(target, m, n, k, factor, total):
    rng, text = np.random.default_rng(0), product(m, n, k, factor, total)
    a, b = (rng.integers(-5, 6, shape).astype(DTYPES[factor]) for shape in ((40, 40), (n, 2 * k)))
    c = np.zeros((m, n), DTYPES[total])
    run = simgpu.parse(text, target=target).launch(a, b, c, 3, block=32 if target.startswith("gfx1") else 64)
    assert (c == a[1 : 1 + m, 2 : 2 + 2 * k].astype(float) @ b.T.astype(float) + 3).all()
    assert [each.level for each in run.fidelity] == ["order-dependent"] * (total != "i32")


def test_mlir_reads_them_as_we_do():
    assert_agrees_with_mlir(product(16, 16, 16, "f16", "f32"))
    assert_agrees_with_mlir(f"""func.func @f(%x: {C}, %i: index) {{
      %e = gpu.subgroup_mma_extract_thread_local %x[%i] : {C} -> f32
      %y = gpu.subgroup_mma_insert_thread_local %e, %x[%i] : f32, {C} -> {C}
      %z = gpu.subgroup_mma_elementwise maxf %x, %y : ({C}, {C}) -> {C}
      return
    }}""")


@pytest.mark.parametrize(
    ("kind", "wanted"),
    {
        "addf": np.add, "subf": np.subtract, "mulf": np.multiply, "divf": np.divide, "maxf": np.maximum,
        "minf": np.minimum, "addi": np.add, "subi": np.subtract, "muli": np.multiply, "divs": lambda x, y: -1,
        "divu": lambda x, y: np.floor_divide(*np.uint32([x, y])).view(np.int32),
    }.items(),
)  # fmt: skip
def test_elementwise(kind, wanted):
    element, negate = ("f32", "negatef") if kind.endswith("f") else ("i32", "negates")
    body = f"""%n = gpu.subgroup_mma_elementwise {negate} %x : ({C}) -> {C}
      %y = gpu.subgroup_mma_elementwise {kind} %x, %n : ({C}, {C}) -> {C}"""
    x = np.arange(-255, 256, 2).reshape(16, 16).astype(DTYPES[element])
    simgpu.parse(in_place(body, element), target="gfx942").launch(m := x.copy(), block=64)
    assert (wanted(x, -x) == m.T).all()


def test_the_lanes_own_elements_make_up_the_matrix():
    body = f"""%1 = arith.constant 1 : index
      %8 = arith.constant 8 : index
      %y = scf.for %i = %0 to %8 step %1 iter_args(%old = %x) -> ({C}) {{
        %e = gpu.subgroup_mma_extract_thread_local %old[%i] : {C} -> f32
        %square = arith.mulf %e, %e : f32
        %new = gpu.subgroup_mma_insert_thread_local %square, %old[%i] : f32, {C} -> {C}
        scf.yield %new : {C}
      }}"""
    x = np.arange(256, dtype=np.float32).reshape(16, 16)
    simgpu.parse(in_place(body), target="gfx1100").launch(m := x.copy(), block=32)
    assert (x * x == m.T).all()


def test_narrowing_and_widening():
    half = C.replace("f32", "f16")
    body = f"""%h = gpu.subgroup_mma_elementwise truncf %x : ({C}) -> {half}
      %y = gpu.subgroup_mma_elementwise extf %h : ({half}) -> {C}"""
    x = np.random.default_rng(0).random((16, 16), np.float32)
    simgpu.parse(in_place(body), target="gfx942").launch(m := x.copy(), block=64)
    assert (x.astype(np.float16) == m.T).all()


@pytest.mark.parametrize(
    ("corner", "block", "kind"), [("%0", 32, "inactive-lanes"), ("%1", 64, "out-of-bounds"), ("%lane", 64, "poison")]
)
def test_faults(corner, block, kind):
    body = f"""%1 = arith.constant 1 : index
      %lane = gpu.lane_id
      %y = gpu.subgroup_mma_load_matrix %m[%0, {corner}] leadDimension 16 : memref<16x16xf32> -> {C}"""
    with pytest.raises(simgpu.KernelFault) as fault:
        simgpu.parse(in_place(body), target="gfx942").launch(np.zeros((16, 16), np.float32), block=block)
    assert kind in {finding.kind for finding in fault.value.findings}


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (f"%y = gpu.subgroup_mma_compute %x, %x, %x : {C}, {C} -> {C}", 'where "AOp" belongs'),
        (f"%y = gpu.subgroup_mma_elementwise addi %x, %x : ({C}, {C}) -> {C}", "addi is not for f32"),
        (f"%y = gpu.subgroup_mma_elementwise addf %x : ({C}) -> {C}", "addf takes two"),
        (f"%y = gpu.subgroup_mma_constant_matrix %0 : {C}", "where f32 belongs"),
    ],
)
def test_invalid_ir(body, cause):
    with pytest.raises(simgpu.InputError, match=f"line 4: .*{cause}"):
        simgpu.parse(in_place(body), target="gfx942")
