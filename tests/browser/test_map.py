"""The map, by mouse and by keyboard, wide and narrow, light and dark."""

import re

import pytest
from playwright.sync_api import expect

from tests.support import case, wait_until

LOOKS = pytest.mark.parametrize(
    "look",
    [
        {"color_scheme": theme, "viewport": {"width": width, "height": 900}}
        for theme in ("light", "dark")
        for width in (1440, 390)
    ],
    ids=lambda look: f"{look['color_scheme']}-{look['viewport']['width']}",
)


def key(page, name):
    before = page.url
    page.keyboard.press(name)
    page.wait_for_url(lambda url: url != before)
    wait_until(lambda: not page.evaluate("isSwapping"))


def shapes(page):
    return page.locator(".bands path").evaluate_all(
        "(all) => all.map((path) => path.getAttribute('d'))"
    )


@LOOKS
def test_choose_a_band_zoom_go_back_and_open_the_link_by_keyboard_alone(look, open_page, attention):
    page = open_page(
        attention["overview"], permissions=["clipboard-read", "clipboard-write"], **look
    )
    key(page, "0")
    key(page, "j")
    register = page.locator("#live .selected a").first.inner_text()
    expect(page.locator("#band h2")).to_contain_text(register)
    expect(page.locator(".bands .chosen")).to_have_count(1)
    expect(page.locator(".map circle.def").first).to_be_attached()
    whole = shapes(page)

    for _ in range(3):
        key(page, "+")
    first, last = map(int, re.search(r"zoom=(\d+)-(\d+)", page.url).groups())
    assert 0 < page.locator(".listing tbody tr:not(.region)").count() <= last - first + 1 < 80
    assert page.evaluate("document.documentElement.scrollWidth") <= look["viewport"]["width"]

    page.keyboard.press("y")
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    cold = open_page(page.evaluate("navigator.clipboard.readText()"), is_owner=False, **look)
    assert shapes(cold) == shapes(page) != whole
    expect(cold.locator("#band h2")).to_contain_text(register)

    for _ in range(3):
        page.go_back()
    expect(page.get_by_role("link", name="Whole function")).to_have_count(0)
    assert shapes(page) == whole


@LOOKS
def test_step_through_a_rollback_on_axes_that_hold_still(look, open_page, server):
    path = server.function_path(case("rollback"), policy="llvm-24-b010a18d")
    page = open_page(f"{server.url}{path}/steps/1", **look)
    axes = page.locator(".bands").get_attribute("viewBox")
    key(page, "n")
    expect(page.locator(".map text.lifted")).to_contain_text("%0 was here")
    expect(page.locator(".bands .fill-copy")).to_have_count(1)
    expect(page.locator(".bands .fill-moved")).to_have_count(0)
    key(page, "n")
    expect(page.locator("#card h1")).to_contain_text("Rolled back")
    expect(page.locator(".bands .fill-moved")).to_have_count(1)
    expect(page.locator(".bands .ghost")).to_have_count(1)
    assert page.locator(".bands").get_attribute("viewBox") == axes
    page.go_back()
    expect(page.locator(".bands .fill-copy")).to_have_count(1)


def test_point_at_a_band_click_it_and_drag_to_zoom(open_page, attention):
    page = open_page(attention["overview"] + "/map")
    box = page.locator(".bands").bounding_box()
    x, y = box["x"] + box["width"] * 0.35, box["y"] + box["height"] - 20
    page.mouse.move(x, y)
    register = re.match(r"%\d+", page.locator(".pointed").inner_text())[0]
    page.mouse.click(x, y)
    expect(page.locator("#band h2")).to_contain_text(register)

    total = int(page.locator(".map").get_attribute("data-count"))
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + box["width"] * 0.1, y, steps=4)
    page.mouse.up()
    page.wait_for_url(re.compile("zoom="))
    first, last = map(int, re.search(r"zoom=(\d+)-(\d+)", page.url).groups())
    assert (first / total, last / total) == pytest.approx((0.35, 0.45), abs=0.01)
    expect(page.locator("#band h2")).to_contain_text(register)


def test_the_legend_picks_out_a_group(open_page, attention):
    page = open_page(attention["overview"] + "/map")
    page.get_by_role("link", name="an input is gone").click()
    expect(page.locator(".bands g[class]:not(.fill-faded)")).to_have_count(1)
    assert set(page.locator("#live tbody td:last-child").all_inner_texts()) == {
        " input-unavailable"
    }


def test_the_slider_and_play_run_through_the_changes(open_page, server):
    page = open_page(server.url + server.function_path(case("occupancy-gain")) + "/steps/1")
    page.get_by_role("button", name="Play").click()
    expect(page.locator("#slider")).to_have_value("2")
    expect(page.get_by_role("button", name="Play")).to_be_visible()
    page.locator("#slider").focus()
    key(page, "ArrowLeft")
    expect(page.locator("#card h1")).to_contain_text("from 26 to 25")
    key(page, "ArrowLeft")
    assert page.url.endswith("/steps/1")


def test_a_comparison_has_two_maps_on_the_same_axes(open_page, attention):
    page = open_page(attention["compare"])
    first, second = (each.get_attribute("viewBox") for each in page.locator(".bands").all())
    assert first == second
