import numpy as np
import pytest

from tests.kernels import evaluate

N = np.arange(-2, 12)


def by_thread(body):
    return evaluate("%n: index", body, "index", N).tolist()


def test_affine_for_runs_from_its_greatest_lower_bound_to_its_least_upper():
    body = """%r = affine.for %i = max affine_map<()[n] -> (1, n - 6)>()[%n] to min affine_map<()[n] -> (n, 9)>()[%n]
        step 2 iter_args(%sum = %c0) -> index { %s = arith.addi %sum, %i : index  affine.yield %s : index }"""
    assert by_thread(body) == [sum(range(max(1, n - 6), min(n, 9), 2)) for n in N]


def test_affine_if_needs_all_of_its_constraints():
    body = """%r = affine.if affine_set<()[n] : (n >= 0, 7 - n >= 0, n mod 3 == 0)>()[%n] -> index {
        affine.yield %c1 : index } else { affine.yield %c2 : index }"""
    assert by_thread(body) == [1 if n in (0, 3, 6) else 2 for n in N]


@pytest.mark.parametrize(("kind", "reduce"), [("addi", sum), ("maxs", lambda values: max(values, default=-(2**63)))])
def test_affine_parallel_reduces_from_the_identity(kind, reduce):
    type = "index" if kind == "addi" else "i64"
    value = "arith.addi %p, %c0 : index" if kind == "addi" else "arith.index_cast %p : index to i64"
    body = f"""%r = affine.parallel (%i, %j) = (0, 1) to (min(symbol(%n), 5), 6) step (1, 2)
        reduce ("{kind}") -> {type} {{
        %p = arith.muli %i, %j : index  %v = {value}  affine.yield %v : {type} }}"""
    expected = [reduce([i * j for i in range(min(n, 5)) for j in (1, 3, 5)]) for n in N]
    assert evaluate("%n: index", body, type, N).tolist() == expected


def test_scf_parallel_reduces_with_its_own_body():
    body = """%r = scf.parallel (%i, %j) = (%c0, %c1) to (%n, %c4) step (%c2, %c1) init (%c7) -> index {
        %p = arith.muli %i, %j : index
        scf.reduce(%p : index) { ^bb(%a: index, %b: index): %s = arith.addi %a, %b : index
          scf.reduce.return %s : index } }"""
    assert by_thread(body) == [7 + 6 * sum(range(0, n, 2)) for n in N]


def test_a_switch_may_have_hundreds_of_cases():
    cases = "".join(f"case {n} {{ %v = arith.constant {n * n} : index  scf.yield %v : index }}\n" for n in range(400))
    body = f"%r = scf.index_switch %n -> index {cases} default {{ scf.yield %c7 : index }}"
    assert by_thread(body) == [n * n if n >= 0 else 7 for n in N]
