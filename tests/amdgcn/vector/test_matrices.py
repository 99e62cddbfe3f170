"""What the matrix instructions do that the IR cannot ask for."""

import numpy as np
import pytest

from tests.amdgcn.vector.support import execute, joined, needs_llvm

pytestmark = needs_llvm

ONES = 0x3C003C00  # two f16


def registers(first, elements, width):
    """From `[lane, slot]`."""
    count = 32 // width
    return {
        f"v{first + at}": [joined(lane[at * count : (at + 1) * count], width) for lane in elements.tolist()]
        for at in range(elements.shape[1] // count)
    }


# Which k a lane's slot of B holds, as AMD's Matrix Instruction Calculator lays them out. A has half as many.
LAYOUTS = {
    ("f16", 32, 32): lambda group, slot: slot // 8 * 16 + group * 8 + slot % 8,
    ("f16", 32, 64): lambda group, slot: group * 8 + slot,
    ("iu8", 32, 64): lambda group, slot: group % 2 * 16 + group // 2 * 8 + slot,
    ("iu4", 32, 32): lambda group, slot: group * 16 + slot,
    ("iu4", 32, 64): lambda group, slot: group % 2 * 16 + group // 2 * 8 + slot,
    ("iu4", 64, 64): lambda group, slot: group % 2 * 32 + group // 2 * 16 + slot,
}


@pytest.mark.parametrize(("type", "k", "wave"), LAYOUTS)
def test_sparse_wmma(type, k, wave):
    random, width = np.random.default_rng(0), int(type.lstrip("fiu"))
    kept, b, c = (
        random.integers(-7, 8, (16, k // 2)),
        random.integers(8, size=(k, 16)),
        random.integers(99, size=(16, 16)),
    )
    places = np.sort(random.random((16, k // 4, 4)).argsort()[..., :2]).reshape(16, -1)
    a = np.zeros((16, k), int)
    np.put_along_axis(a, places + np.arange(k // 2) // 2 * 4, kept, axis=1)

    group, line = np.divmod(np.arange(wave)[:, None], 16)
    ks = LAYOUTS[type, k, wave](group, np.arange(16 * k // wave))
    of_a = LAYOUTS[type, k, 32](group % 2, np.arange(0, 16, 2)) // 2 if (width, k) == (4, 32) else ks[:, ::2] // 2
    rows = group % 2 * 8 + group // 2 * 4 + np.arange(256 // wave)
    factor, total = (np.float16, np.float32) if type == "f16" else (np.int16, np.int32)
    held = [
        registers(0, c[rows, line].astype(total).view(np.uint32), 32),
        registers(8, kept[line, of_a].astype(factor).view(np.uint16), width),
        registers(16, b[ks, line].astype(factor).view(np.uint16), width),
        {"v24": [joined(lane, 2) << 2 * len(lane) for lane in places[line, of_a].tolist()]},
    ]
    operands = ", ".join(f"v[{first}:{first + len(each) - 1}]" for first, each in zip((0, 8, 16, 24), held))
    name, signs = ("f32", "") if type == "f16" else ("i32", "neg_lo:[1,0,0]")
    text = f"v_swmmac_{name}_16x16x{k}_{type} {operands} index_key:1 {signs}"
    after = execute(text, "gfx1201", held[0] | held[1] | held[2] | held[3], wave=wave)
    assert (np.stack([after[each] for each in held[0]], axis=1).view(total) == (a @ b + c)[rows, line]).all()


def test_wmma_negates_halves_and_c():
    sources = {"v[0:1]": 0x40003C00 * (1 + 2**32), "v[2:3]": 0x40003C00 * (1 + 2**32)}  # 1 and 2, in turn
    sources |= dict.fromkeys(("v4", "v5", "v6", "v7"), ONES)
    lines = """
        v_wmma_f32_16x16x16_f16 v[8:15], v[0:3], v[4:7], 0.5 neg_lo:[1,0,0]
        v_wmma_f32_16x16x16_f16 v[16:23], v[0:3], v[4:7], v[8:15] neg_lo:[0,0,1] neg_hi:[0,1,1]
    """
    after = execute(lines, "gfx1201", sources)
    assert [set(after[name].view(np.float32)) for name in ("v8", "v23")] == [{8.5}, {-16.5}]


def test_a_half_result_keeps_the_other_half_of_its_own_registers():
    given = {f"v{number}": ONES for number in range(8)} | {f"v{number}": 0x1234 for number in range(8, 16)}
    after = execute("v_wmma_f16_16x16x16_f16 v[8:15], v[0:7], v[0:7], v[0:7] op_sel:[0,0,1]", "gfx1100", given)
    assert set(after["v9"]) == {0x4C401234}  # 17


def test_mfma_takes_no_notice_of_exec():
    given = {"v0": ONES, "v1": ONES, "exec": 1}
    assert set(
        execute("v_mfma_f32_16x16x16_f16 a[0:3], v[0:1], v[0:1], 0", "gfx942", given)["a3"].view(np.float32)
    ) == {16}
