"""All that the page shows is what Python gives."""

import json
import re
from functools import cache

import ml_dtypes
import numpy as np
import pytest

import simgpu
from simgpu.numerics.dtypes import FLOAT_DTYPES, UNSIGNED
from simgpu.trace.listing import Selection, executions
from simgpu.trace.trace import Opened
from simgpu.trace.values import number_text

RUNS = ["matmul", "reduction", "unequal_halves", "code_object", "first_format", "untyped"]
FORMS = ["numbers", "hex", "origins"]

# For each step with an active lane: the text of each active lane's slots, and each wave's state. To draw a step takes
# far longer than to word its slots, so each of its tabs is drawn for one wave, in turn, and held against those words.
EVERY_SLOT = """const [forms] = arguments, { trace } = page, range = (count) => [...Array(count).keys()];
const texts = (selector) => [...document.querySelectorAll(selector)].map((node) => node.textContent);
document.body.hidden = true;
function checkDrawn(step, wave, tab, as, isActive, lanes) {
    page.go({ step, wave, tab, as, lane: null, column: null });
    const columns = page.sheet.columns.filter(({ value }) => !value.is_scalar);
    const scalars = page.sheet.columns.filter(({ value }) => value.is_scalar);
    const rows = new Map([...document.querySelectorAll("#registers tbody tr")]
        .map(({ cells: [heading, ...cells] }) => [heading.textContent, cells.map((cell) => cell.textContent)]));
    for (const lane of range(lanes).filter((lane) => isActive[wave * lanes + lane])) {
        const drawn = [...rows.get(String(lane)) ?? [], ...rows.get("all") ?? []].join("|");
        const worded = [...columns, ...scalars].map((column) => column.text(wave * lanes + lane, as)).join("|");
        if (drawn !== worded) throw new Error(`step ${step}, wave ${wave}, lane ${lane}: ${drawn}, not ${worded}`);
    }
}
return JSON.stringify(page.workgroup.operations.flatMap((operation, step) => {
    const mask = trace.array(operation.mask), lanes = mask.shape[1], sheets = sheetsOf(trace, operation);
    const threads = range(mask.length).filter((thread) => mask[thread]);
    const waves = [...new Set(threads.map((thread) => Math.floor(thread / lanes)))];
    if (!waves.length) return [];
    for (const tab of sheets.keys()) {
        checkDrawn(step, waves[(step + tab) % waves.length], tab, forms[(step + tab) % forms.length], mask, lanes);
    }
    const states = (operation.instruction ? waves : []).map((wave) => {
        page.go({ step, wave });
        return texts("#exec, #vcc, #pending button");
    });
    const slots = forms.map((form) => sheets.flatMap(({ columns }) => columns)
        .filter(({ role }) => form !== "hex" || role !== "address") // which is then an offset
        .map(({ value, slot, text }) => [value.name, slot, ...threads.map((thread) => text(thread, form))].join("|")));
    return [[slots.map((each) => each.sort()), states]];
}))"""


@cache
def shown_by_python(path):
    """For each execution: its heading, and what `EVERY_SLOT` should give."""
    opened = Opened.at(path)
    return [
        (alike[0]["heading"], [list(map(slots_of, alike, FORMS)), list(map(state_of, alike[0]["waves"]))])
        for alike in zip(*(executions(opened, Selection(form=form)) for form in FORMS))
    ]


def slots_of(execution, form):
    return sorted(
        "|".join([table["name"], str(slot), *texts])
        for table in execution["values"]
        if form != "hex" or not table["name"].endswith(" addresses")
        for slot, texts in enumerate(zip(*(row["elements"] for row in table["lanes"])))
    )


def state_of(wave):
    return [wave["exec"], wave["vcc"], *(f"{load['registers']} of line {load['line']}" for load in wave["pending"])]


@pytest.mark.parametrize("run", RUNS)
def test_every_value_origin_and_chain(open_page, trace_of, run):
    page, path = open_page(run), trace_of(run)
    steps = zip(json.loads(page.run(EVERY_SLOT, FORMS)), shown_by_python(path), strict=True)
    for shown, (heading, wanted) in steps:
        assert shown == wanted, heading
    check_chains(page, path)


SOME_CHAINS = """document.body.hidden = true;
return page.outputs.flatMap(({ record, written }) =>
    [...written].filter((_, at) => at % (written.length > 99 ? 197 : 7) === 0).map((element) => {
        page.go({ buffer: record.buffer, element });
        return [...document.querySelectorAll("#chain :is(h3, .formula, li)")].map((node) => node.textContent);
    }))"""


def check_chains(page, path):
    trace, chains = simgpu.read_trace(path), page.run(SOME_CHAINS)
    assert chains
    for heading, *shown in chains:
        first, *rest = trace.why(heading.partition(" = ")[0]).splitlines()
        assert first.startswith(f"{heading.partition(', not')[0]} was written")
        assert shown == [line[2:] for line in rest if re.match("  (?!that is)", line)]


def test_the_chains_of_an_atomic(open_page, trace_of):
    check_chains(open_page("one_row"), trace_of("one_row"))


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
    page = open_page("one_row")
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
