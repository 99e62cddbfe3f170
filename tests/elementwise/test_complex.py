import numpy as np
import pytest

from tests.kernels import launch

A, B = np.array([[1 + 2j, -3 + 4j, 0.5 - 8j], [2 - 1j, -3 + 4j, 4 + 0j]])


@pytest.mark.parametrize("part", ["f32", "f64"])
@pytest.mark.parametrize(
    ("statements", "expected"),
    [
        ("%r = complex.mul %a, %b : C", A * B),
        ("%t = complex.sub %a, %b : C  %r = complex.conj %t : C", np.conj(A - B)),
        ("%t = complex.constant [1.0 : F, -2.0 : F] : C  %r = complex.add %a, %t : C", A + 1 - 2j),
        ("%r = complex.div %a, %b : C", [1j, 1, 0.125 - 2j]),
        ("%x = complex.im %a : C  %y = complex.re %b : C  %r = complex.create %x, %y : C", A.imag + 1j * B.real),
        ("%e = complex.neq %a, %b : C  %n = complex.neg %a : C  %r = arith.select %e, %n, %b : C", A * [-1, 1, -1]),
    ],
)
def test_against_numpy(statements, expected, part):
    dtype, buffer = np.dtype(f"c{int(part[1:]) // 4}"), f"memref<3xcomplex<{part}>>"
    statements = statements.replace(": C", f": complex<{part}>").replace(": F", f": {part}")
    body = f"""%a = memref.load %x0[%tid] : {buffer}  %b = memref.load %x1[%tid] : {buffer}
        {statements}
        memref.store %r, %x2[%tid] : {buffer}"""
    out = np.zeros(3, dtype)
    launch(", ".join(f"%x{n}: {buffer}" for n in range(3)), body, A.astype(dtype), B.astype(dtype), out, block=3)
    np.testing.assert_array_equal(out, expected)
