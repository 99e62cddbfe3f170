"""A kernel of machine code, beside its source."""

from selenium.webdriver import Keys


def headings(page):
    return page.texts("#registers > table:first-of-type th b")


def test_a_missing_wait_shows_the_use_and_the_load(open_page):
    page = open_page("missing_wait")
    assert page.text("#heading") == "line 15: v_add_f32 · scale.py:5"
    assert page.texts("#pending li") == ["v2 of line 9 until vmcnt(0)"]
    assert page.text("#slot") == "lane 0, slot 0 of v2: 16 · 0x41800000 · arg0[64] · a GPU may not have loaded this yet"
    page.click("#remarks button", "the load")
    assert page.text("#heading").startswith("line 9: global_load_dword")
    assert page.texts("#pending li") == ["v1 of line 7 until vmcnt(0)"]
    page.click("#pending button")
    assert page.text("#heading").startswith("line 7") and page.texts("#pending li") == ["no load"]


def test_an_instruction_shows_its_registers_exec_and_vcc(open_page):
    page = open_page("missing_wait")
    assert headings(page) == ["v3", "v1", "v2"]
    assert page.cells(5) == ["18.5", "1.25", "17.25"]
    assert page.cells(41) == ["undefined", "10.25", "26.25"]  # which is inactive
    assert page.texts("#exec, #vcc") == ["0x000000ffffffffff"] * 2
    page.press("w")
    assert page.text("#notice") == "Wave 1 has no active lane here." and page.text("#exec") == f"0x{0:016x}"
    page.click_line(11)
    assert page.texts("#exec, #vcc") == ["0x" + "f" * 16, "0x" + "?" * 16]
    assert headings(page) == ["vcc", "v0"] and page.cells(3) == ["0", "67"]
    page.click_line(7)
    page.click("#views button", "f16")
    assert page.cell(0).text == "0, 2.75"  # the halves of 16.0


def test_the_listing_and_the_source_are_linked_both_ways(open_page):
    def lines(selector):
        return page.run(f"return [...document.querySelectorAll('{selector}')].map((it) => Number(it.dataset.line))")

    page = open_page("missing_wait")
    assert page.text("#source .current") == "        out[lane] = a + b  # <b id=injected>"
    page.click_line(4, "#source")
    assert {11, 12} <= set(lines("#listing .related")) and lines("#listing .current") == [11]
    page.press(Keys.ENTER)
    assert lines("#listing .current") == [12]
    page.click_line(9)
    assert lines("#source .current") == [3]


def test_an_allocation_is_mapped_whole_and_its_raw_bits_are_read_as_the_user_chooses(open_page):
    page = open_page("untyped")
    assert page.text("#chain h3") == "allocation2[0] = 1 (the f32 in bytes 0 to 3)"
    assert page.texts("figcaption")[1].startswith("All bytes of allocation2")
    page.press("e", "allocation3[63]", Keys.ENTER)
    assert "workgroup (1,0,0) wrote it. To trace" in page.text("#chain")

    page.click_line(8)
    assert page.texts("#registers > table th span")[0] == "out v2raw b32"
    page.hover(page.cell(1))
    assert page.text("#slot").endswith("0xbfc00000 · allocation1[68] · raw bits, of no known type: -1.5 as f32")
    page.click("#views button", "f32")
    assert page.cells(1)[0] == "-1.5"
    page.click_line(10)
    assert page.cells(1)[0] == "0, 1.9375"  # the halves of an f64
