"""What the page shows is true, and each link lands where it says."""

import shlex

import pytest
from selenium.webdriver import Keys

import simgpu
from tests.support import simgpu_command


def test_integers_are_whole_and_floats_give_their_bits_back(open_page):
    page = open_page("numbers")
    page.click_line(2)
    assert [page.cell(lane).text for lane in range(3)] == ["123451", "2000000007", "-1"]
    page.click_line(5)
    assert [page.cell(lane).text for lane in range(3)] == ["123451", "2e+09", "-1"]


def test_a_mismatch_in_the_last_place_shows_it(open_page):
    page = open_page("numbers")
    page.click("#buffers button", "arg1")
    assert page.text("#chain h3") == "arg1[0] = 1.1111111111111112, not 1.1111111111111114"
    page.click("#buffers button", "arg2")
    assert page.text("#chain h3") == f"arg2[0] = {2**60 + 1}, not {2**60 + 2}"


def test_a_line_that_is_cut_says_so_and_opens(open_page):
    page = open_page("numbers")
    assert page.text(".line[data-line='5']").endswith("… 142 more characters")
    page.click(".line[data-line='5'] .more")
    assert page.text(".line[data-line='5']").endswith("long end")


def test_an_upper_lane_of_rdna3_shows_its_own_value(open_page):
    page = open_page("unequal_halves")
    page.click_line(16)
    page.click("#values button", "A")
    page.hover(page.cell(19, 2))
    said = page.text("#slot")
    assert said.startswith("lane 19, slot 2 is A[3, 2]: 306") and "arg0[19, 2]" in said
    assert "lane 3 holds 50" in said


def test_a_reduction_within_a_lane_is_its_own_origin(open_page, trace_of):
    page = open_page("sum_of_two")
    page.click_line(3)
    page.click("#views button", "origins")
    shown = simgpu_command("trace", "show", trace_of("sum_of_two"), "--line", 3, "--as", "origins").out
    assert page.cell(5).text == "line 3" and shown.endswith("line 3\n")


def test_a_race_links_both_its_lines(open_page):
    page = open_page("race")
    links = page.texts("#remarks button")
    assert len(links) == 2
    for text, (line, name) in zip(links, [(15, "memref.store"), (17, "memref.load")]):
        page.click("#remarks button", text)
        _, wave, lane, trip = text.split(", ")
        assert page.text("#heading").startswith(f"line {line}: {name} · {trip}")
        assert f"wave {page.wave}" == wave and page.text("#slot").startswith(f"{lane}, slot 0")


def test_the_keyboard_reaches_lines_cells_and_elements(open_page):
    page = open_page("race")
    page.run(
        "window.reached = []; addEventListener('focusin', ({ target }) => reached.push(target.closest('[id]').id))"
    )
    page.run("document.getElementById('keys').focus()")
    page.press(Keys.TAB * 30)
    reached = set(page.run("return reached"))
    assert {"remarks", "find", "listing", "position", "waves", "views", "registers", "tile", "chain"} <= reached

    page.run("document.getElementById('listing').focus()")
    page.press(Keys.DOWN)
    assert page.text("#heading").startswith("line 16: gpu.barrier")
    page.press(Keys.DOWN, "l", Keys.HOME, Keys.DOWN * 3, Keys.RIGHT)
    assert page.text("#slot").startswith("lane 3, slot 0 of load addresses: %stage[")
    page.press("e", "arg1[77]", Keys.ENTER)
    assert page.text("#chain h3").startswith("arg1[77] = ")


def test_a_race_between_workgroups_opens_each_at_its_slot(open_page):
    page = open_page("race_between_workgroups")
    page.click("#remarks button", "line 5")
    assert page.text("#workgroup :checked") == "workgroup (3,0,0)"
    page.click("#remarks button", "line 3")
    assert page.text("#workgroup :checked") == "workgroup (1,0,0)"
    assert page.text("#slot").startswith("lane 0, slot 2")


def test_a_finding_opens_its_own_workgroup_trip_and_lane(open_page):
    page = open_page("late_faults")
    assert page.text("#heading").startswith("line 4: memref.load · trip 3 of line 2")
    assert (page.text("#workgroup :checked"), page.wave) == ("workgroup (2,0,0)", 1)
    assert page.texts("#registers .chosen") == ["arg0 byte 10680: out of bounds"]
    assert page.text("#slot").startswith("lane 6,")
    page.click("#remarks button", "line 7")
    assert (page.text("#workgroup :checked"), page.wave) == ("workgroup (1,0,0)", 0)
    assert page.text("#slot").startswith("lane 5,")


def test_the_links_of_a_chain_land_on_its_slots(open_page):
    page = open_page("matmul")
    page.click("#tile", across=3.5 / 32, down=17.5 / 32)
    assert page.text("#chain .formula") == "from arg0[17, 0:64] x arg1[0:64, 3]"
    page.click("#chain button", "amdgpu.mfma")
    assert (page.tab, page.wave) == ("D", 2)
    assert page.text("#slot").startswith("lane 3, slot 1 is D[1, 3]")
    page.click("#chain button", "writes arg2[17, 3]")
    assert page.text("#slot").startswith("lane 3, slot 1 of stored")
    page.click("#views button", "origins")
    page.click("#chain button", "reads arg1[0:64, 3]")
    assert page.text("#slot").endswith(", 3]") and page.text("#slot").startswith("lane 0, slot 3")
    assert page.texts("#registers .in-chain") == [f"arg1[{32 + 8 * page.wave + k}, 3]" for k in range(8)]


def test_a_button_keeps_the_focus_when_it_is_pressed(open_page):
    page = open_page("matmul")
    for group, label in ("values", "B"), ("waves", "2"), ("views", "hex"), ("buffers", "arg2"):
        page.run("arguments[0].focus()", page.find(f"#{group} button", label))
        page.press(Keys.ENTER)
        assert page.texts(f"#{group} [aria-pressed=true]:focus") == [label]


def test_a_mismatch_traces_a_workgroup_that_is_wrong(open_page):
    page = open_page("wrong_rows")
    assert page.text("#workgroup :checked") == "workgroup (2,0,0)"
    assert page.text("#chain h3") == "arg0[3, 7] = 39, not 1000"


COLOURS = """const canvases = [...document.querySelectorAll("canvas")].filter((canvas) => canvas.offsetWidth);
const drawn = new Set(canvases.flatMap((canvas) => {
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    const colourAt = (at) => data[4 * at + 3] ? `rgb(${data.slice(4 * at, 4 * at + 3).join(", ")})` : [];
    return Array.from({ length: data.length / 4 }, (_, at) => colourAt(at)).flat();
}));
const explained = [...document.querySelectorAll("#legend i")].map((key) => getComputedStyle(key).backgroundColor);
return [[...drawn].sort(), explained.sort()]"""


def test_the_legend_explains_just_the_colours_that_are_drawn(open_page):
    page = open_page("wrong_rows")
    for _ in ("light", "dark"):
        drawn, explained = page.run(COLOURS)
        assert drawn == explained
        page.press("t")
    assert page.texts("#legend li") == ["not written", "by other workgroups", "by this workgroup", "wrong"]


def test_any_other_element_gives_the_command_that_traces_it(open_page, trace_of, tmp_path, monkeypatch):
    page, saved = open_page("wrong_rows"), trace_of("wrong_rows").with_name("saved.npy")
    page.click("#whole", across=0.5 / 16, down=0.5 / 5)
    assert "No workgroup wrote it" in page.text("#chain")
    page.click("#whole", across=9.5 / 16, down=4.5 / 5)
    assert page.text("#chain h3") == "arg0[4, 9] = 57, not 1000"
    command, before = page.text("#chain pre"), saved.read_bytes()
    assert command in simgpu_command("trace", "why", trace_of("wrong_rows"), "arg0[4,9]").err
    monkeypatch.chdir(tmp_path)
    assert simgpu_command(*shlex.split(command)[1:]).status == 1
    assert "by workgroup (3,0,0), wave 0, lane 9" in simgpu.read_trace("workgroup-3.trace").why("arg0[4,9]")
    assert saved.read_bytes() == before
    simgpu_command("trace", "html", "workgroup-3.trace", "-o", "other.html")
    assert (
        page.open(tmp_path / "other.html").texts("figcaption")[1] == "All of arg0, 1 wrong in the workgroups that ran"
    )


HIDDEN_PARTS = """return [...document.querySelectorAll("#maps :is(canvas, figcaption, #legend)")].filter((node) => {
    const box = node.getBoundingClientRect(), corner = document.elementFromPoint(box.right - 2, box.bottom - 2);
    return box.width && !node.contains(corner);
}).map((node) => node.id)"""


@pytest.mark.parametrize("run", ["large_tile", "first_format"])
def test_the_maps_fit_a_laptop(open_page, run):
    assert open_page(run).run(HIDDEN_PARTS) == []


def test_an_output_of_one_row_can_be_clicked(open_page):
    page = open_page("one_row")
    box = page.find("#tile").rect
    assert box["height"] >= 60 and box["width"] * box["height"] / 2048 >= 16
    page.click("#tile", across=0.002, down=0.01)
    page.press(Keys.RIGHT, Keys.DOWN)
    element = int(page.text("figcaption").split()[-4]) + 1  # it says how many make a line
    assert page.text("#chain h3") == f"arg0[0, {element}] = {element // 32}"


def test_an_atomic_shows_what_it_leaves(open_page):
    page = open_page("one_row")
    page.click("#buffers button", "arg1")
    assert page.text("#chain h3") == f"arg1[0] = {1000 + sum(range(64))}"
    page.click("#chain button", "atomic")
    assert page.cells(3) == ["1003", "3", "3016", "arg1[0]"]
