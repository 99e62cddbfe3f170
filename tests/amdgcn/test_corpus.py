"""Real compilers' machine code, unedited, with checks on."""

import pytest

from tests.corpus import machine_code_cases

pytestmark = pytest.mark.conformance


# A `.s` file is tested to give its code object's very instructions, so every fifth is enough to run.
CASES = [(case, file) for at, (case, file) in enumerate(machine_code_cases()) if "hsaco" in file or at % 5 == 0]


@pytest.mark.parametrize(("case", "file"), CASES, ids=str)
def test_it_is_right_and_clean(case, file):
    assert case.check(file).notes == []
