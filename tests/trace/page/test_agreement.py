"""All that the page shows is what Python gives."""

import json
import re
from collections import Counter

import ml_dtypes
import numpy as np
import pytest

import simgpu
from simgpu.numerics.dtypes import FLOAT_DTYPES, UNSIGNED
from simgpu.trace.values import number_text
from tests.support import simgpu_command

RUNS = ["matmul", "reduction", "unequal_halves", "code_object", "first_format"]

# For each step with an active lane: each active lane's cells, and each wave's state.
EVERY_CELL = """const texts = (selector) => [...document.querySelectorAll(selector)].map((node) => node.textContent);
const range = (count) => [...Array(count).keys()];
return page.workgroup.operations.flatMap((operation, step) => {
    const mask = page.trace.array(operation.mask), [waves, lanes] = mask.shape, cells = [], states = [];
    for (const wave of range(waves)) {
        const active = range(lanes).filter((lane) => mask[wave * lanes + lane]);
        for (let tab = 0; active.length && (!tab || tab < page.sheets.length); tab++) {
            page.go({ step, wave, tab, as: arguments[0], lane: null, column: null });
            for (const { textContent, slotShown: { column, lane } } of document.querySelectorAll("#registers td")) {
                for (const own of active.filter((each) => each === lane || column.value.is_scalar)) {
                    cells.push([column.value.name, wave, own, column.slot, textContent].join("|"));
                }
            }
        }
        if (active.length && operation.instruction) states.push(texts("#exec, #vcc, #pending button"));
    }
    return mask.includes(1) ? [[cells.join("\\n"), states]] : [];
})"""


def cells_of(execution):
    return Counter(
        f"{table['name']}|{row['wave']}|{row['lane']}|{slot}|{text}"
        for table in execution["values"]
        for row in table["lanes"]
        for slot, text in enumerate(row["elements"])
    )


def without_addresses(cells):
    return Counter({cell: count for cell, count in cells.items() if " addresses|" not in cell})


@pytest.mark.parametrize("run", RUNS)
def test_every_value_and_origin(open_page, trace_of, run):
    page = open_page(run)
    for form in "numbers", "hex", "origins":
        said = simgpu_command("trace", "show", trace_of(run), "--as", form, "--limit", 0, "--json").out
        for (cells, states), execution in zip(page.run(EVERY_CELL, form), json.loads(said)["executions"], strict=True):
            shown, wanted = Counter(cells.splitlines()), cells_of(execution)
            if form == "hex":  # the page then gives an address as an offset
                shown, wanted = without_addresses(shown), without_addresses(wanted)
            assert dict(shown) == dict(wanted), execution["heading"]
            assert states == [
                [
                    wave["exec"],
                    wave["vcc"],
                    *(f"{load['registers']} of line {load['line']}" for load in wave["pending"]),
                ]
                for wave in execution["waves"]
            ]


SOME_CHAINS = """return page.outputs.flatMap(({ record, written }) =>
    [...written].filter((_, at) => at % 97 === 0 || written.length < 9).map((element) => {
        page.go({ buffer: record.buffer, element });
        return [...document.querySelectorAll("#chain :is(h3, .formula, li)")].map((node) => node.textContent);
    }))"""


@pytest.mark.parametrize("run", [*RUNS, "one_row"])
def test_chains(open_page, trace_of, run):
    trace, chains = simgpu.read_trace(trace_of(run)), open_page(run).run(SOME_CHAINS)
    assert chains
    for heading, *shown in chains:
        first, *rest = trace.why(heading.partition(" = ")[0]).splitlines()
        assert first.startswith(f"{heading.partition(', not')[0]} was written")
        assert shown == [line[2:] for line in rest if re.match("  (?!that is)", line)]


def some_bits(element):
    """All codes of a narrow format. Of a wider one, those around each power of two, and random ones."""
    dtype = FLOAT_DTYPES[element]
    info, unsigned = ml_dtypes.finfo(dtype), UNSIGNED[dtype.itemsize]
    if dtype.itemsize == 1:
        return np.arange(2**info.bits, dtype=unsigned)
    powers = np.arange(0, 2**info.nexp, 1 + info.nexp // 11 * 6, dtype=unsigned) << info.nmant
    random = np.random.default_rng(0).integers(0, 2**info.bits, 300, unsigned)
    plain = np.array([0.1, 0.25, 1000, 32768, 65504, 1e-4, 1e-5, -0.0], dtype).view(unsigned)
    return np.concatenate([powers - 1, powers, powers + 1, random, plain])


def test_every_format_is_spelt_alike_and_gives_its_bits_back(open_page):
    page = open_page("reduction")
    script = """const [codes, width, element] = arguments;
        const bits = width === 64 ? BigUint64Array.from(codes, BigInt) : window[`Uint${width}Array`].from(codes);
        return codes.map((_, at) => numberText(page.trace, bits, at, element))"""
    for element, dtype in FLOAT_DTYPES.items():
        bits = some_bits(element)
        shown = page.run(script, list(map(str, bits)), 8 * bits.itemsize, element)
        assert shown == [number_text(each, element) for each in bits]
        for text, code, number in zip(shown, bits, bits.view(dtype)):
            back = int(text[4:-1], 16) if text.startswith("nan") else np.array(float(text), dtype).view(bits.dtype)
            assert back == code
            if element in ("f16", "f32", "f64") and np.isfinite(number) and not float(number).is_integer():
                assert float(text) == float(np.format_float_scientific(number, unique=True))
