"""The trace page in a stock Chromium or Firefox, through WebDriver."""

import os
import shutil
import sys
from pathlib import Path

from selenium import webdriver
from selenium.webdriver import ActionChains
from selenium.webdriver.support.wait import WebDriverWait

BROWSERS = {"chromium": ("chromium", "chromedriver"), "firefox": ("firefox-esr firefox", "geckodriver")}
_PATH = os.pathsep.join([os.environ.get("PATH", ""), f"{sys.prefix}/gecko/bin"])  # where `.ci/run` puts geckodriver
_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]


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
        return Browser(webdriver.Firefox(options, webdriver.FirefoxService(driver)))
    for argument in ("--headless", "--no-sandbox", "--disable-gpu", *_QUIET):
        options.add_argument(argument)
    return Browser(webdriver.Chrome(options, webdriver.ChromeService(driver)))


class Browser:
    def __init__(self, driver):
        self.driver = driver
        self._opened = None
        self.resize(1280, 720)

    def resize(self, width, height):
        """Of the page, without the window's own borders."""
        more = self.run("return [outerWidth - innerWidth, outerHeight - innerHeight]")
        self.driver.set_window_size(width + more[0], height + more[1])
        self.wait_for(f"return innerWidth === {width} && innerHeight === {height}")

    def open(self, path, address=""):
        """Afresh, even if it is open already."""
        if path == self._opened:
            self.driver.get("about:blank")
        self._opened = path
        self.driver.get(Path(path).as_uri() + address)
        self.wait_for("return document.body.dataset.ready !== undefined")
        return self

    def run(self, script, *arguments):
        return self.driver.execute_script(script, *arguments)

    def wait_for(self, script):
        WebDriverWait(self.driver, 60, 0.02).until(lambda _: self.run(script))

    def texts(self, selector):
        return self.run("return [...document.querySelectorAll(arguments[0])].map((it) => it.textContent)", selector)

    def text(self, selector):
        return self.texts(selector)[0]

    def find(self, selector, text=""):
        """The first that has the text in it."""
        script = """const [selector, text] = arguments;
            return [...document.querySelectorAll(selector)].find((it) => it.textContent.includes(text))"""
        found = self.run(script, selector, text)
        assert found, f"no {selector} has {text!r}: {self.texts(selector)[:20]}"
        return found

    def cell(self, lane, column=0):
        script = """return [...document.querySelectorAll("#registers tbody tr")]
            .find((row) => row.firstChild.textContent === String(arguments[0])).children[arguments[1] + 1]"""
        return self.run(script, lane, column)

    def point_at(self, node, across=0.5, down=0.5):
        """The mouse's way to a share of its width and height, or as near as is in view."""
        script = """const [node, across, down] = arguments;
            node.scrollIntoView({ block: "center" });
            const box = node.getClientRects()[0];
            return [box.left + across * box.width, box.top + down * box.height].map(Math.floor)"""
        actions = ActionChains(self.driver, duration=0)
        actions.w3c_actions.pointer_action.move_to_location(*self.run(script, node, across, down))
        return actions

    def hover(self, node):
        self.point_at(node).perform()

    def click(self, selector, text="", across=0.5, down=0.5):
        self.point_at(self.find(selector, text), across, down).click().perform()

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
