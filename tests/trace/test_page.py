"""The trace page, in a real browser."""

import re
import shutil

import numpy as np
import pytest

import simgpu
from tests.kernels import launch
from tests.support import ROOT, simgpu_command

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="there is no chromium on PATH")

MARKUP = "</script><img src=x onerror=alert(1)><b id=injected>$style"


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)


@pytest.fixture
def open_page(browser, tmp_path):
    page, noise = browser.new_page(viewport={"width": 1400, "height": 900}, color_scheme="light"), []
    page.on("console", lambda message: message.type == "error" and noise.append(message.text))
    page.on("pageerror", noise.append)
    page.on("dialog", noise.append)
    page.on("request", lambda request: request.url.startswith(("file:", "data:", "blob:")) or noise.append(request.url))

    def opened(trace):
        assert simgpu_command("trace", "html", trace, "-o", tmp_path / "page.html").status == 0
        page.goto((tmp_path / "page.html").as_uri())
        page.wait_for_selector("body[data-ready]")
        return page

    yield opened
    page.close()
    assert noise == []


def test_stepping_hovering_and_clicking(open_page):
    page = open_page(ROOT / "traces/mfma-matmul/run.trace")
    assert page.inner_text("#heading").startswith("line 33: amdgpu.mfma · trip 0 of line 19 · trip 0 of line 28")
    page.keyboard.press("ArrowDown")
    assert "trip 1 of line 28" in page.inner_text("#heading")

    page.hover("#registers tbody tr:nth-child(18) td:nth-of-type(3)")
    assert page.inner_text("#slot").startswith("lane 17, slot 2 is A[1, 6]")
    assert page.inner_text("#slot").endswith("arg0[1, 22]")
    assert page.locator("#matrix tbody tr:nth-child(2) td:nth-of-type(7).linked").count() == 1
    page.hover("#matrix tbody tr:nth-child(4) td:nth-of-type(16)")
    assert page.locator("#registers tbody tr:nth-child(52) td:nth-of-type(4).linked").count() == 1

    page.keyboard.press("ArrowLeft")
    assert "line 31: vector.transfer_read" in page.inner_text("#heading")
    assert "bank conflict" in page.inner_text("#heading")
    assert page.get_attribute(".line.current", "data-line") == "31"

    cell = page.locator("#tile").bounding_box()["width"] / 32
    page.click("#tile", position={"x": 3.5 * cell, "y": 17.5 * cell})
    assert page.inner_text(".formula") == "from arg0[17, 0:64] x arg1[0:64, 3]"
    page.keyboard.press("ArrowRight")
    assert page.inner_text(".formula") == "from arg0[17, 0:64] x arg1[0:64, 4]"
    page.click("text=reads arg0[17, 0:64]")
    assert page.inner_text("#heading").startswith("line 22")
    assert page.inner_text("#waves [aria-pressed=true]") == "2"


def test_the_page_and_the_command_line_agree(open_page):
    trace = ROOT / "traces/subgroup-reduction/run.trace"
    page = open_page(trace)
    hops = simgpu_command("trace", "why", trace, "arg1[0]").out.splitlines()[3:]
    assert page.locator("#chain li").all_inner_texts() == [hop.strip() for hop in hops]
    page.click(".line[data-line='12']")
    total = simgpu_command("trace", "show", trace, "--value", "total", "--lane", 0).out.split()[-1]
    assert page.locator("#registers td").first.inner_text() == f"{float(total):.5g}"


def test_wrong_elements_are_red_in_either_theme(open_page):
    page = open_page(ROOT / "traces/rdna3-second-subgroup/before.trace")
    assert "as wave 0 does" in page.inner_text("#remarks")
    assert page.inner_text("#waves [aria-pressed=true]") == "1"  # which stored the first wrong element
    assert "slot 0, is D[0, 0]" in page.inner_text("#chain")
    assert page.inner_text("#whole-caption") == "All of arg2: 256 of 512 wrong"
    redness = """(share) => {
        const map = document.getElementById("whole");
        const [red, green] = map.getContext("2d").getImageData(1, map.height * share, 1, 1).data;
        return red - green;
    }"""
    assert page.evaluate(redness, 0.25) < 10 < 100 < page.evaluate(redness, 0.75)
    paper = "() => getComputedStyle(document.body).backgroundColor"
    light = page.evaluate(paper)
    page.keyboard.press("t")
    assert light == "rgb(255, 255, 255)" != page.evaluate(paper)


def test_markup_in_a_kernel_stays_text(open_page, tmp_path):
    text = (ROOT / "traces/subgroup-reduction/kernel.mlir").read_text()
    (tmp_path / "<i>.mlir").write_text(f"// {MARKUP}\n" + text.partition("\n")[2].replace("@row_sums", f'@"{MARKUP}"'))
    assert simgpu_command("run", tmp_path / "<i>.mlir", "--trace", tmp_path / "run.trace").status == 0
    page = open_page(tmp_path / "run.trace")
    assert page.inner_text("#entry") == MARKUP
    assert page.inner_text(".line[data-line='1']") == f"// {MARKUP}"
    assert page.inner_text("#launch").startswith("<i>.mlir")
    assert page.locator("img, i, #injected").count() == 0


EVERYTHING_SHOWN = """async () => {
    const trace = await loadTrace(), [workgroup] = trace.workgroups, origins = {}, chains = {};
    for (const value of workgroup.operations.flatMap((operation) => operation.values)) {
        const pane = valuePane(trace, value), cells = range(trace.array(value.bits).length);
        (origins[value.name] ??= []).push(cells.map((at) => pane.text(at, "origins")).join());
    }
    for (const output of outputsOf(trace, workgroup)) {
        for (output.chosen of [...output.written.keys()].filter((_, at) => at % 97 === 0)) {
            output.explain(() => {});
            const lines = document.querySelectorAll("#chain .formula, #chain li");
            chains[elementName(output.buffer, output.chosen)] = [...lines].map((line) => line.textContent);
        }
    }
    return [origins, chains];
}"""

SCATTERED = """%rows = vector.load %m[%c0, %c0] : memref<8x8xf16>, vector<2xf16>
  %pair = vector.reduction <add>, %rows : vector<2xf16> into f16
  %at = affine.apply affine_map<(t) -> (t * 3 mod 8)>(%tid)  %x = memref.load %m[%tid, %at] : memref<8x8xf16>
  %y = arith.addf %x, %pair : f16  %low = memref.atomic_rmw addf %y, %out[%c1] : (f16, memref<2xf16>) -> f16"""


@pytest.mark.parametrize(
    "stored",
    ["traces/mfma-matmul/run.trace", "traces/subgroup-reduction/run.trace", "tests/trace/version1.trace", None],
)
def test_every_origin_and_chain_is_as_python_gives_it(open_page, tmp_path, stored):
    path = ROOT / stored if stored else tmp_path / "run.trace"
    if not stored:
        arguments = np.ones((8, 8), np.float16), np.zeros(2, np.float16)
        launch("%m: memref<8x8xf16>, %out: memref<2xf16>", SCATTERED, *arguments, block=8, trace=path)
    trace, (origins, chains) = simgpu.read_trace(path), open_page(path).evaluate(EVERYTHING_SHOWN)
    assert origins and chains
    for name, shown in origins.items():
        assert shown == [",".join(np.ravel(sample.origins)) for sample in trace.values(name)]
    for element, shown in chains.items():
        assert shown == [line[2:] for line in trace.why(element).splitlines() if re.match("  (?!that is)", line)]
