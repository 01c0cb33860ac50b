import re

import pytest
from playwright.sync_api import expect

from tests.browser.waiting import wait_for_htmx
from tests.support import form


def test_what_limits_occupancy_is_on_the_overview(open_page, attention):
    expect(open_page(attention["overview"]).locator("main")).to_contain_text(
        "Limited by VGPRs in R3"
    )


def test_who_is_live_at_the_peak_takes_one_action(open_page, attention):
    page = open_page(attention["overview"])
    page.get_by_role("link", name="Who is live at the peak").click()
    expect(page.locator("h2").first).to_contain_text("147 VGPRs live")


def test_why_one_register_stayed_while_its_twin_moved(open_page, attention):
    page = open_page(attention["overview"])
    for name, words in (
        ("%1703", "users in more than one region"),
        ("%1704", "was rematerialized into R3"),
    ):
        page.locator("#find").fill(name)
        page.keyboard.press("Enter")
        expect(page.locator("h1")).to_contain_text(words)


def test_why_it_was_rolled_back_takes_one_action(open_page, attention):
    page = open_page(attention["overview"])
    page.get_by_role("link", name="Why it was rolled back").click()
    expect(page.locator("#card")).to_contain_text("at entry 147, after the moves 135, target 128")


def test_what_multi_region_changes_takes_two_actions(open_page, attention):
    page = open_page(attention["overview"])
    page.get_by_role("link", name="Compare", exact=True).click()
    page.get_by_role("button", name="multi-region", exact=True).click()
    expect(page.locator("#differences")).to_contain_text("%1703")
    page.keyboard.press("n")
    assert page.locator("#differences tbody tr").first.locator(":focus").count() == 1


def test_changing_the_target_is_one_action_and_keeps_the_page(open_page, attention):
    page = open_page(attention["region"])
    page.get_by_label("Target", exact=True).select_option("gfx950")
    expect(page).not_to_have_url(attention["region"])
    assert page.url.endswith("/regions/3")


def step_number(url):
    return int(re.search(r"/steps/(\d+)", url)[1])


def press(page, key, url):
    page.keyboard.press(key)
    expect(page).to_have_url(re.compile(url))
    page.wait_for_function(
        "() => !document.querySelector('.htmx-request, .htmx-settling, .htmx-added')"
    )


def test_the_keyboard_and_back_and_forward(open_page, attention):
    page = open_page(attention["step"])
    first = step_number(page.url)
    page.evaluate("window.notReloaded = true")
    for key, index in (("j", first + 1), ("n", first + 2), ("p", first + 1), ("k", first)):
        press(page, key, rf"/steps/{index}$")
        expect(page).to_have_title(re.compile(f"^Step {index}:"))
    assert page.evaluate("window.notReloaded")
    page.go_back()
    expect(page.locator(".step-bar b")).to_contain_text(f"Step {first + 1} ")
    page.go_forward()
    expect(page.locator(".step-bar b")).to_contain_text(f"Step {first} ")
    for key, url in (
        ("v", "view=split"),
        ("x", "pin="),
        ("w", "/regs/"),
        ("1", "/attn_fwd$"),
        ("m", "/regions/3$"),
        ("]", "/regions/4$"),
        ("m", "row="),
        ("4", "/source$"),
    ):
        press(page, key, url)


def test_keys_do_nothing_in_a_field_with_a_modifier_or_when_switched_off(open_page, attention):
    page = open_page(attention["step"])
    requests = []
    page.on("request", lambda request: "/steps/" in request.url and requests.append(request))
    page.keyboard.press("Alt+j")
    page.keyboard.press("/")
    page.keyboard.type("jn")
    expect(page.locator("#filter")).to_have_value("jn")
    page.keyboard.press("Escape")
    page.keyboard.press("?")
    page.get_by_label("Use these keys").uncheck()
    page.keyboard.press("Escape")
    page.keyboard.press("j")
    assert (page.evaluate("location.href"), requests) == (attention["step"], [])


def test_functions_are_a_key_apart(open_page, server):
    page = open_page(server.url + server.function_path(form("lit-test")))
    press(page, "}", "/one_constant_is_enough$")
    press(page, "{", "/poly4$")


def test_groups_filters_and_folds_open_without_new_history(open_page, attention):
    page = open_page(attention["step"])
    entries = page.evaluate("history.length")
    page.get_by_role("link", name="users-in-several-regions").first.click()
    expect(page.locator("#step-list")).to_contain_text("%1703")
    page.locator("#filter").fill("%1704 moved")
    page.keyboard.press("Enter")
    expect(page.locator("#step-list a.step")).to_have_count(1)
    rows = page.locator(".listing tr").count()
    page.get_by_role("link", name="20 more").first.click()
    expect(page.locator(".listing tr")).not_to_have_count(rows)
    assert page.evaluate("history.length") == entries
    assert open_page(page.url).locator(".listing tr").count() == page.locator(".listing tr").count()


@pytest.mark.parametrize(
    "failure", [lambda route: route.abort(), lambda route: route.fulfill(status=503, body="")]
)
def test_a_failed_swap_keeps_the_pane_and_offers_a_retry(failure, open_page, attention):
    page = open_page(attention["step"], expects_errors=True)
    card = page.locator("#card h1").inner_text()
    page.route(
        "**/steps/*",
        lambda route: (
            route.continue_() if route.request.is_navigation_request() else failure(route)
        ),
    )
    page.reload()  # A page that was loaded before the route can get a request past it.
    wait_for_htmx(page)
    page.keyboard.press("n")
    expect(page.locator("#failure")).to_be_visible()
    assert (page.locator("#card h1").inner_text(), page.url) == (card, attention["step"])
    page.unroute("**/steps/*")
    page.get_by_role("button", name="Retry").click()
    expect(page.locator("#failure")).to_be_hidden()
    expect(page).to_have_url(re.compile(f"/steps/{step_number(attention['step']) + 1}$"))


def test_copying_the_link_and_the_review(open_page, attention):
    page = open_page(attention["step"], permissions=["clipboard-read", "clipboard-write"])
    copied = []
    for key in "yc":
        page.keyboard.press(key)
        expect(page.locator(f'[data-key="{key}"]')).to_have_text("Copied")
        copied.append(page.evaluate("navigator.clipboard.readText()"))
    assert copied[0] == page.url
    assert re.search(
        r"^\*\*%\d+ is rematerialized.*```diff\n@@ bb\.0.*\n- .*\n\+ ", copied[1], re.S
    )


def test_the_theme_can_be_overridden_and_is_remembered(open_page, server):
    page = open_page(server.url, color_scheme="light")
    page.get_by_role("button", name="Theme").click()
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(20, 23, 28)")
