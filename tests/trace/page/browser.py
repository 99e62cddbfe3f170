"""The trace page in a stock Chromium or Firefox, through WebDriver."""

import os
import shutil
import sys
from pathlib import Path

from selenium import webdriver
from selenium.webdriver import ActionChains
from selenium.webdriver.support.expected_conditions import url_contains
from selenium.webdriver.support.wait import WebDriverWait

BROWSERS = {"chromium": ("chromium", "chromedriver"), "firefox": ("firefox-esr firefox", "geckodriver")}
_PATH = os.pathsep.join([os.environ.get("PATH", ""), f"{sys.prefix}/gecko/bin"])  # where `.ci/run` puts geckodriver
_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]
# Pages open in the process of the one before, and the browser's own interface is spared where it can be.
_DISABLED = [
    "BackForwardCache",
    "RenderDocument",
    "SpareRendererForSitePerProcess",
    "InitialWebUI",
    "WebUIReloadButton",
]
_DISABLED += ["WebUIOmniboxPopup", "WebUIOmniboxAimPopup", "WebUIOmniboxFullPopup"]
_LEAN = [
    "--disable-site-isolation-trials",
    "--disable-smooth-scrolling",
    "--disable-software-rasterizer",
    "--disable-extensions",
]
_FIREFOX = {"fission.autostart": False, "dom.ipc.processPrelaunch.enabled": False, "ui.prefersReducedMotion": 1}

_RESET = """document.activeElement.blur();
document.body.hidden = false;
delete document.documentElement.dataset.theme;
history.replaceState(null, "", "#");
page.restore();"""
_FIND = """const find = (selector, text) =>
    [...document.querySelectorAll(selector)].find((it) => it.textContent.includes(text));"""
_POINT = """function point(node, across, down) {
    node.scrollIntoView({ block: "center" });
    const box = node.getClientRects()[0];
    return [box.left + across * box.width, box.top + down * box.height].map(Math.floor);
}"""


def programs_of(name):
    """The browser and its driver, each None if it is not installed."""
    found = ([shutil.which(each, path=_PATH) for each in names.split()] for names in BROWSERS[name])
    return [next(filter(None, paths), None) for paths in found]


def start(name):
    program, driver = programs_of(name)
    options = webdriver.ChromeOptions() if name == "chromium" else webdriver.FirefoxOptions()
    options.binary_location = program
    if name == "firefox":
        options.add_argument("-headless")
        options.preferences.update(_FIREFOX)
        return Browser(webdriver.Firefox(options, webdriver.FirefoxService(driver)))
    for argument in ("--headless", "--no-sandbox", "--disable-gpu", *_QUIET, *_LEAN):
        options.add_argument(argument)
    options.add_argument(f"--disable-features={','.join(_DISABLED)}")
    return Browser(webdriver.Chrome(options, webdriver.ChromeService(driver)))


class Browser:
    def __init__(self, driver):
        self.driver = driver
        self._opened = None
        driver.set_script_timeout(120)
        self.resize(1280, 720)

    def resize(self, width, height):
        """Of the page, without the window's own borders."""
        more = self.run("return [outerWidth - innerWidth, outerHeight - innerHeight]")
        self.driver.set_window_size(width + more[0], height + more[1])
        self.wait_for(f"innerWidth === {width} && innerHeight === {height}")

    def open(self, path, address=""):
        """Afresh, even if it is open already."""
        if path == self._opened:
            self.driver.get("about:blank")
        self._opened = path
        self.driver.get(Path(path).as_uri() + address)
        self.wait_for("document.body.dataset.ready !== undefined")
        return self

    def revisit(self, path):
        """A page that is open already only goes back to its first view, which is much faster."""
        if path != self._opened:
            return self.open(path)
        self.run(_RESET)
        return self

    def run(self, script, *arguments):
        return self.driver.execute_script(script, *arguments)

    def wait_for(self, condition):
        self.run(f"return new Promise(function poll(done) {{ ({condition}) ? done() : setTimeout(poll, 5, done); }})")

    def wait_for_page(self, name):
        """That a link leads to. A script would be cut short as the page is left."""
        self._opened = None
        WebDriverWait(self.driver, 60, 0.01).until(url_contains(name))
        self.wait_for("document.body?.dataset.ready !== undefined")

    def texts(self, selector):
        return self.run("return [...document.querySelectorAll(arguments[0])].map((it) => it.textContent)", selector)

    def text(self, selector):
        return self.texts(selector)[0]

    def find(self, selector, text=""):
        """The first that has the text in it."""
        found = self.run(f"{_FIND} return find(...arguments)", selector, text)
        assert found, f"no {selector} has {text!r}: {self.texts(selector)[:20]}"
        return found

    def cell(self, lane, column=0):
        script = """return [...document.querySelectorAll("#registers tbody tr")]
            .find((row) => row.firstChild.textContent === String(arguments[0])).children[arguments[1] + 1]"""
        return self.run(script, lane, column)

    def cells(self, lane):
        """The texts of that lane's row."""
        return self.run(
            "return [...arguments[0].parentNode.cells].slice(1).map((it) => it.textContent)", self.cell(lane)
        )

    def hover(self, node):
        self._mouse_to(self.run(f"{_POINT} return point(arguments[0], 0.5, 0.5)", node)).perform()

    def click(self, selector, text="", across=0.5, down=0.5):
        """With the mouse, at a share of the width and height of the first that has the text in it."""
        script = f"""{_FIND} {_POINT} const [selector, text, ...shares] = arguments, node = find(selector, text);
            return node && point(node, ...shares)"""
        place = self.run(script, selector, text, across, down)
        assert place, f"no {selector} has {text!r}: {self.texts(selector)[:20]}"
        self._mouse_to(place).click().perform()

    def _mouse_to(self, place):
        actions = ActionChains(self.driver, duration=0)
        actions.w3c_actions.pointer_action.move_to_location(*place)
        return actions

    def click_line(self, number, pane="#listing"):
        self.click(f"{pane} .line[data-line='{number}']", across=0.02)

    def press(self, *keys):
        ActionChains(self.driver, duration=0).send_keys(*keys).perform()

    @property
    def wave(self):
        return int(self.text("#waves [aria-pressed=true]").removeprefix("wave "))

    @property
    def tab(self):
        return self.text("#values [aria-pressed=true]")
