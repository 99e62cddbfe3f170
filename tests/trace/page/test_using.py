"""Stepping, pointing, searching and coming back."""

from selenium.webdriver import Keys

from tests.trace.page.runs import MARKUP


def test_stepping_and_pointing(open_page):
    page = open_page("matmul")
    assert page.text("#heading").startswith("line 33: amdgpu.mfma · trip 0 of line 19 · trip 0 of line 28")
    page.press(Keys.DOWN)
    assert "trip 1 of line 28" in page.text("#heading")

    page.hover(page.cell(17, 2))
    assert page.text("#slot").startswith("lane 17, slot 2 is A[1, 6]") and page.text("#slot").endswith("arg0[1, 22]")
    assert page.texts("#matrix tbody tr:nth-child(2) td:nth-of-type(7).linked") == ["17"]
    page.hover(page.find("#matrix tbody tr:nth-child(4) td:nth-of-type(16)"))
    assert page.find("#registers .linked") == page.cell(51, 3)

    page.press(Keys.LEFT)
    assert "line 31: vector.transfer_read" in page.text("#heading") and "bank conflict" in page.text("#heading")
    assert page.find(".line.current").get_attribute("data-line") == "31"
    page.click_line(30)
    assert page.text("#heading").startswith("line 30: vector.load · trip 0 of line 19 · trip 1 of line 28")
    page.click_line(1)
    assert page.text("#notice") == "No operation on this line finished in workgroup (0,0,0)."

    page.click("#chain button", "amdgpu.mfma")
    page.click("#chain button", "amdgpu.mfma")
    assert "trip 1 of line 19 · trip 0 of line 28" in page.text("#heading")


def test_search_goes_round_its_matches(open_page):
    page = open_page("matmul")
    page.press("/", "VECTOR.store")
    assert (page.text("#found"), page.texts("#listing mark")) == ("1 of 2 lines", ["vector.store"] * 2)
    assert page.text("#heading").startswith("line 25")
    page.press(Keys.ENTER)
    assert page.text("#heading").startswith("line 26")
    page.press(Keys.ESCAPE, "n")
    assert page.text("#heading").startswith("line 25")


def test_an_address_restores_the_view_and_back_undoes_a_link(open_page):
    shown = "#heading, #slot, #chain h3, #found, #workgroup :checked, [aria-pressed=true], .chosen"
    page = open_page("matmul")
    page.press("e", "17, 3", Keys.ENTER, Keys.ESCAPE, "/", "mfma", Keys.ESCAPE, "vvwr", Keys.DOWN, "l", Keys.DOWN * 5)
    before = page.texts(shown)
    page.wait_for("location.hash.includes('lane=5')")
    address = page.run("return location.hash")
    page.click("#chain button", "writes arg2")
    page.driver.back()
    page.wait_for("document.getElementById('heading').textContent.includes('mfma')")
    assert page.texts(shown) == before
    assert open_page("matmul", address).texts(shown) == [each.replace("1 of 1 line", "1 line") for each in before]

    page = open_page("matmul", "#step=99999&wave=9&lane=99&tab=7&column=99&as=x&buffer=77&element=99999&workgroup=5")
    assert page.text("#heading").startswith("line ")


def test_a_trace_of_format_1_opens_whole(open_page):
    page = open_page("first_format")
    assert "as wave 0 does" in page.text("#remarks")
    assert page.text("#heading").startswith("line 16: amdgpu.wmma") and page.wave == 1  # which stored what is wrong
    assert page.text("#chain h3") == "arg2[16, 0] = 2.421382, not -2.1581714"
    assert page.text("figcaption") == "All of arg2, 256 wrong"


def test_markup_in_a_kernel_stays_text(open_page):
    page = open_page("markup", "#find=<img src=x")
    assert page.text("#entry") == MARKUP
    assert page.text(".line[data-line='1']") == f"// {MARKUP}"
    assert page.text("#launch").startswith("<i>.mlir")
    assert page.texts("img, header i, #injected") == []


def test_the_index_of_a_run_leads_to_its_findings(browser, index):
    page = browser.open(index)
    assert page.texts("td:nth-child(2)") == ["1 to 2", "3", "4", "5"]
    assert page.texts("td:nth-child(3)") == [MARKUP] * 4
    assert page.texts("td:nth-child(5)") == ["no findings", "out-of-bounds", "out-of-bounds", "no findings"]
    assert page.texts("img, #injected") == []
    assert "simgpu trace html" in page.text("#failure-1")  # its findings are those of the launch before
    page.click("a", "Open it in the trace")
    page.wait_for_page("launch.html")
    assert page.texts("#registers .chosen") == ["arg0 byte 24: out of bounds"]
    assert page.text("#entry") == MARKUP and page.texts("img, #injected") == []  # as the program names the kernel
