"""Real compilers' machine code, unedited, with checks on."""

import pytest

from tests.corpus import machine_code_cases

pytestmark = pytest.mark.conformance


@pytest.mark.parametrize(("case", "file"), machine_code_cases(), ids=str)
def test_it_is_right_and_clean(case, file):
    assert case.check(file).notes == []
