"""axe-core finds nothing serious, in either theme."""

import sys
from pathlib import Path

import pytest

AXE = Path(sys.prefix, "node_modules/axe-core/axe.min.js")  # where `.ci/run` puts it
CHECK = """document.documentElement.dataset.theme = arguments[0];
for (const row of document.querySelectorAll("#grids tbody tr:nth-child(n + 4)")) row.remove(); // all alike, and slow
return axe.run({ resultTypes: ["violations"], ...arguments[1] }).then(({ violations }) => violations
    .filter(({ impact }) => impact === "serious" || impact === "critical")
    .map(({ id, nodes }) => [id, nodes[0].html, nodes[0].failureSummary]))"""

pytestmark = pytest.mark.skipif(not AXE.exists(), reason="axe-core is not installed")


@pytest.mark.parametrize("run", ["unequal_halves", "missing_wait", "index"])
def test_nothing_serious(browser, open_page, index, run):
    page = browser.open(index) if run == "index" else open_page(run)
    page.run(AXE.read_text())
    assert page.run(CHECK, "light", {}) == []
    assert page.run(CHECK, "dark", {"runOnly": ["color-contrast", "link-in-text-block"]}) == []  # only colours differ
