import ml_dtypes  # noqa: F401  (teaches NumPy the names of the narrow types)
import numpy as np
import pytest

import simgpu
from simgpu.machine.matrix import find_instruction
from simgpu.machine.targets import find_target
from simgpu.numerics.dtypes import FLOAT_NAMES
from tests.matrix import oracle
from tests.support import SHARED

pytestmark = pytest.mark.conformance

FILES = sorted((SHARED / "conformance/mma").glob("*/*.npz"))


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_every_row_matches(path):
    rows, target, name = dict(np.load(path)), path.parent.name, path.name.partition(".")[0]
    a, b, c = (rows[key].view(str(rows[f"{key}_type"])) for key in "abc")
    scales = {"a_scale": rows["a_scale"][:, None], "b_scale": rows["b_scale"][..., None]} if "a_scale" in rows else {}
    d = simgpu.mma(name, a[:, None], b[..., None], c[:, None, None], target=target, **scales)[:, 0, 0]
    same = d.view(rows["d"].dtype) == rows["d"]
    if target in ("gfx908", "gfx90a") or name.endswith(("_f32", "_f64")):  # the bits of their NaNs are unknown
        same |= np.isnan(d) & np.isnan(rows["d"].view(d.dtype))
    assert same.all(), np.flatnonzero(~same)

    instruction = find_instruction(name, find_target(target))
    if instruction.formats:
        instruction = instruction.with_formats(FLOAT_NAMES[a.dtype], FLOAT_NAMES[b.dtype])
    keys = [key for key in ("a", "b", "c", "a_scale", "b_scale") if key in rows]
    for row in range(0, len(d), len(d) // 8):  # the oracle is held to the witnesses too
        assert oracle.dot(instruction, *(rows[key][row] for key in keys)) == d.view(rows["d"].dtype)[row]
