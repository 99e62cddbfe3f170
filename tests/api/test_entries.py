"""Entries by the names that their source gives them. clang mangled these."""

import re

import numpy as np
import pytest

import simgpu

SYMBOLS = [
    "_Z4fillPi",  # fill(int*)
    "_ZN2ns4fillEPi",  # ns::fill(int*)
    "_Z5scaleILi8EEvPi",  # scale<8>(int*)
    "_Z5scaleILi16EEvPi",
    "_ZN2ns5inner4tileIfLj4EEEvPT_",  # ns::inner::tile<float, 4u>(float*)
    "_Z4copyPKf",  # copy(const float*)
    "_Z4copyPi",
    "_ZN12_GLOBAL__N_16hiddenEPi",  # in an unnamed namespace
    "_ZL5localPi.intern.5f1a",  # static, with relocatable device code
    "_Z4pairISt4pairIiS0_IffEEEvPi",  # pair<std::pair<int, std::pair<float, float>>>
    "plain",
]
MODULE = "\n".join(
    f"define amdgpu_kernel void @{symbol}(ptr %p) {{\n store i32 {number}, ptr %p\n ret void\n}}"
    for number, symbol in enumerate(SYMBOLS)
)


def chosen(entry):
    out = np.zeros(1, np.int32)
    simgpu.parse(MODULE, target="gfx942", entry=entry).launch(out)
    return out[0]


@pytest.mark.parametrize(
    ("number", "entries"),
    [
        (0, ["fill", "::fill", "fill(int*)", "_Z4fillPi", "@_Z4fillPi"]),
        (1, ["ns::fill", "::ns::fill(int *)"]),
        (2, ["scale<8>", "scale< 8 >", "void scale<8>(int*)"]),
        (3, ["scale<16>"]),
        (4, ["tile", "inner::tile", "ns::inner::tile<float,4>", "tile<float, 4u>"]),
        (5, ["copy(const float*)", "copy(float const*)"]),
        (7, ["hidden", "(anonymous namespace)::hidden"]),
        (8, ["local"]),
        (9, ["pair", "pair<std::pair<int, std::pair<float, float> > >"]),
        (10, ["plain"]),
    ],
)
def test_an_entry_is_named_as_its_source_spells_it(number, entries):
    assert [chosen(entry) for entry in entries] == [number] * len(entries)


@pytest.mark.parametrize(
    ("entry", "choices", "numbers"),
    [("scale", ["scale<8>", "scale<16>"], [2, 3]), ("copy", ["copy(float const*)", "copy(int*)"], [5, 6])],
)
def test_a_name_that_fits_several_lists_the_choices(entry, choices, numbers):
    with pytest.raises(simgpu.InputError, match=f"several .* among: {re.escape(', '.join(choices))}$"):
        chosen(entry)
    assert list(map(chosen, choices)) == numbers


@pytest.mark.parametrize(
    "entry", ["fil", "scale<4>", "other::fill", "::tile", "fill(float*)", "", "scale<8", ">", "ns"]
)
def test_a_name_that_fits_none_lists_the_kernels_as_their_source_spells_them(entry):
    with pytest.raises(simgpu.InputError, match=r"no function called .* among: fill, ns::fill, scale<8>"):
        chosen(entry)
