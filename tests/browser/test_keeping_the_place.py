"""The user keeps their place, and finds the way."""

import re

import pytest
from playwright.sync_api import expect

from tests.support import LBM, case, form

NARROW = {"viewport": {"width": 390, "height": 800}}


def choose(page, menu, value):
    with page.expect_navigation():
        page.get_by_label(menu, exact=True).select_option(value)
    expect(page.get_by_label(menu, exact=True)).to_have_value(value)


def below_function(page):
    return re.sub(r".*?/f/[^/?]+", "", page.url)


@pytest.mark.parametrize("place", ["/steps/6", "/regions/0?row=3&step=6", "/map?at=6&band=3"])
def test_the_place_comes_back_with_the_target(place, open_page, server):
    page = open_page(server.url + server.function_path(case("occupancy-gain")) + place)
    for target in ("gfx90a", "gfx942", "gfx900"):
        choose(page, "Target", target)
    assert below_function(page) == place


def test_after_the_stage_stays_after_it_under_another_policy(open_page, server):
    page = open_page(
        server.url + server.function_path(case("occupancy-gain")) + "/regions/0?step=6"
    )
    choose(page, "Policy", "llvm-22")
    expect(page.get_by_role("link", name="after it")).to_have_attribute("aria-current", "true")


def test_from_source_the_tab_stays_and_the_step_comes_back(clang, open_page, server):
    path = server.function_path(LBM.read_bytes(), "lbm.hip", target="gfx90a", order="auto")
    page = open_page(f"{server.url}{path}/steps/9")
    choose(page, "Target", "gfx908")
    expect(page.locator(".tabs [aria-current]")).to_have_text("Steps")
    choose(page, "Target", "gfx90a")
    assert below_function(page) == "/steps/9"


def test_pins_outlast_a_visit_to_the_overview(open_page, attention):
    page = open_page(attention["step"] + "?pin=1703")
    page.get_by_role("link", name="Overview", exact=True).click()
    page.get_by_role("link", name="First change").click()
    expect(page.get_by_role("link", name="unpin")).to_be_visible()


def test_j_goes_on_from_the_page_of_the_list_that_is_shown(open_page, attention):
    page = open_page(attention["rejection"])
    page.get_by_role("link", name="Next 50").click()
    expect(page.get_by_role("link", name="Previous 50")).to_be_visible()
    first = page.locator("#step-list .reject").first.get_attribute("id").removeprefix("step-")
    page.keyboard.press("j")
    expect(page).to_have_url(re.compile(f"/steps/{first}$"))


def test_j_works_while_the_list_is_folded(open_page, attention):
    page = open_page(attention["rejection"], **NARROW)
    page.keyboard.press("j")
    expect(page).to_have_url(re.compile("/steps/3$"))


def test_an_arrow_key_on_a_menu_starts_nothing_until_enter(open_page, server):
    page = open_page(server.url + server.function_path(case("occupancy-gain")))
    posts = []
    page.on("request", lambda request: request.method == "POST" and posts.append(request.url))
    menu = page.get_by_label("Target", exact=True)
    menu.press("ArrowDown")
    menu.press("ArrowDown")
    expect(page.get_by_role("button", name="Set target")).to_be_visible()
    chosen = menu.input_value()
    assert not posts
    with page.expect_navigation():
        menu.press("Enter")
    assert (len(posts), menu.input_value()) == (1, chosen)


def test_an_edit_is_shown_beside_what_it_was(open_page, server):
    analysis = server.function_path(case("occupancy-gain")).partition("/f/")[0]
    page = open_page(f"{server.url}{analysis}/edit")
    page.locator("#source").fill(case("occupancy-gain").replace("e32 11", "e32 13"))
    page.get_by_role("button", name="Analyze").click()
    expect(page.locator("h1")).to_contain_text("B changes 1 line")
    expect(page.locator(".maps .map")).to_have_count(2)


def test_a_refused_setting_comes_back_in_its_form(open_page, server):
    page = open_page(server.url + server.function_path(case("occupancy-gain")), expects_errors=True)
    page.get_by_text("Change settings").click()
    page.get_by_label("Work-group size").fill("many")
    page.get_by_label("Occupancy goal").fill("9")
    page.get_by_role("button", name="Analyze again").click()
    expect(page.locator("#problem")).to_contain_text("Work-group size: give a whole number")
    expect(page.get_by_label("Occupancy goal")).to_have_value("9")
    page.get_by_label("Work-group size").fill("64")
    page.get_by_role("button", name="Analyze again").click()
    expect(page.get_by_role("button", name="Undo goal 9")).to_be_visible()


def test_a_list_of_functions_gives_each_one_line(open_page, server):
    page = open_page(server.url + server.function_path(form("lit-test")).partition("/f/")[0])
    heights = page.locator("tbody tr").evaluate_all("(rows) => rows.map((row) => row.offsetHeight)")
    assert max(heights) < 30


@pytest.mark.parametrize("width", [390, 1280])
def test_no_table_hides_rows_and_no_menu_its_text(width, open_page, attention):
    page = open_page(attention["region"], viewport={"width": width, "height": 800})
    table = page.get_by_role("group", name="Live registers")
    assert table.evaluate("(box) => box.scrollHeight - box.clientHeight") <= 1
    menu = page.get_by_label("Policy", exact=True)
    shown = menu.bounding_box()["width"]
    assert shown == menu.evaluate("(menu) => (menu.style.maxWidth = 'none', menu.offsetWidth)")


def test_a_narrow_screen_shows_whole_instructions(open_page, server):
    page = open_page(server.url + server.function_path(case("occupancy-gain")) + "/steps", **NARROW)
    cell = page.locator(".listing .added .t").bounding_box()
    assert cell["x"] + cell["width"] <= 390
    assert cell["width"] >= 200
