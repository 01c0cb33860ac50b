"""After a refusal, after Back, and after changing a setting, the user has what they gave and is where they were."""

import lzma
import re

import pytest
from playwright.sync_api import expect

from tests.browser.test_workbench import press, step_number
from tests.support import case, case_path, kernel, path_of, read


def as_file(name, content):
    return {"name": name, "mimeType": "application/octet-stream", "buffer": content}


def analyze(page):
    page.get_by_role("button", name="Analyze").click()


def test_both_files_outlast_a_refusal(open_page, server):
    page = open_page(server.url, expects_errors=True)
    page.locator('[name="file"]').set_input_files(path_of("edits", "pair-before"))
    page.get_by_text("Options:").click()
    page.locator('[name="after"]').set_input_files(
        as_file("after.txt", read("edits", "pair-after-broken").encode())
    )
    analyze(page)
    expect(page.locator("main .finding.error")).to_contain_text("names no processor")
    expect(page.get_by_label("Analyze pair-before.txt.xz")).to_be_checked()
    page.get_by_label("Target").select_option("gfx900")
    analyze(page)
    expect(page.locator("h1")).to_contain_text("Broken rewrite at step")


def test_text_that_is_pasted_after_back_replaces_the_file(open_page, server):
    page = open_page(server.url)
    page.locator('[name="file"]').set_input_files(case_path("occupancy-gain"))
    analyze(page)
    expect(page.locator(".where")).to_contain_text("occupancy_gain")
    page.go_back()
    page.locator("#source").fill(case("rollback"))
    analyze(page)
    expect(page.locator(".where")).to_contain_text("rollback")


def test_a_file_can_be_put_aside_for_the_text(open_page, server):
    page = open_page(server.url, expects_errors=True)
    page.locator("#source").fill(case("rollback"))
    page.locator('[name="file"]').set_input_files(as_file("k.mir.xz", lzma.compress(b"nonsense")))
    page.get_by_role("button", name="Use the text instead").click()
    analyze(page)
    expect(page.locator(".where")).to_have_text(re.compile(r"pasted text\s+rollback"))


def test_a_change_of_policy_keeps_the_register_the_pins_and_the_filter(open_page, attention):
    page = open_page(attention["step"] + "?pin=1703&q=moved&view=split")
    register = re.search(r"%\d+", page.locator("#card h1").inner_text())[0]
    page.get_by_label("Policy").select_option("llvm-24-b010a18d")
    expect(page.get_by_label("Policy")).to_have_value("llvm-24-b010a18d")
    expect(page).to_have_url(
        re.compile(rf"^(?!{attention['overview']}).*/steps/\d+\?pin=1703&q=moved&view=split&was=")
    )
    expect(page.locator("#card h1")).to_contain_text(register)


def test_what_ifs_keep_the_other_functions_and_are_undone_singly(open_page, server):
    first = server.function_path(case("occupancy-gain") + case("rollback"))
    page = open_page(server.url + first)
    for name in ("2", "3"):
        page.locator("#find").fill(f"%{name}")
        page.keyboard.press("Enter")
        page.get_by_role("button", name="Forbid its move").click()
        expect(page.locator("h1")).to_contain_text("forb")
    press(page, "}", "/rollback$")
    expect(page.locator("h1")).to_contain_text("rolled back")  # It has a %2 of its own.
    page.get_by_role("button", name="Undo forbid %2").click()
    expect(page.locator("#what-ifs button")).to_have_text(
        ["Undo forbid %3 in occupancy_gain", "Undo all what-ifs"]
    )
    page.get_by_role("button", name="Undo forbid %3").click()
    expect(page).to_have_url(server.url + first.replace("occupancy_gain", "rollback"))


def test_keys_go_on_from_where_back_led(open_page, attention):
    page = open_page(attention["step"])
    first = step_number(page.url)
    for offset in (1, 2, 3, 4):
        press(page, "j", rf"/steps/{first + offset}$")
    for offset in (3, 2):
        page.go_back()
        expect(page.locator(".step-bar b")).to_contain_text(f"Step {first + offset} ")
    press(page, "j", rf"/steps/{first + 3}$")
    press(page, "n", rf"/steps/{first + 4}$")
    press(page, "j", rf"/steps/{first + 5}$")


@pytest.mark.parametrize("pause", [0, 33, 120])
def test_no_key_is_lost(pause, open_page, attention):
    page = open_page(attention["step"])
    first = step_number(page.url)
    page.evaluate("window.notReloaded = true")
    page.keyboard.type("jjnjnjk", delay=pause)
    expect(page.locator(".step-bar b")).to_contain_text(f"Step {first + 5} ", timeout=30_000)
    page.wait_for_function("() => !isSwapping && !waitingKeys.length")
    assert (step_number(page.url), page.evaluate("window.notReloaded")) == (first + 5, True)


def test_stepping_keeps_the_filter(open_page, attention):
    page = open_page(attention["step"] + "?q=moved")
    press(page, "n", rf"/steps/{step_number(attention['step']) + 1}\?q=moved$")
    page.get_by_role("link", name="Next ›").click()
    expect(page).to_have_url(re.compile(rf"/steps/{step_number(attention['step']) + 2}\?q=moved$"))


def test_opened_rows_stay_open(open_page, attention):
    page = open_page(attention["step"])
    seen = set()
    for count in range(1, 7):
        page.get_by_role("link", name="20 more").last.click()
        expect(page).to_have_url(re.compile(rf"(open=\d+&?){{{count}}}$"))
        page.wait_for_function("() => !isSwapping")
        shown = set(page.locator(".listing td.ln").all_inner_texts())
        assert seen < shown
        seen = shown


def test_a_new_page_of_rows_starts_at_its_top(open_page, attention):
    page = open_page(attention["source"])
    page.get_by_role("link", name="Later rows").last.click()
    expect(page).to_have_url(re.compile("row=200"))
    expect(page.locator(".listing tbody tr").first).to_be_in_viewport()
    page = open_page(attention["step"] + "?q=rejected")
    page.get_by_role("link", name="Next 50").click()
    expect(page).to_have_url(re.compile("offset=50"))
    expect(page.locator("#step-list a.step").first).to_be_in_viewport()


def test_a_file_of_functions_can_be_filtered_sorted_and_mended(open_page, server):
    broken = case("stale-score").replace("S_BRANCH", "S_BRANCH =", 1)
    page = open_page(
        server.url
        + server.function_path(case("occupancy-gain") + case("rollback") + broken).partition("/f/")[
            0
        ]
    )
    expect(page.locator("h1")).to_contain_text("It rolls back in 1. 1 could not be analysed.")
    page.get_by_role("link", name="Outcome").click()
    expect(page.locator("td.name")).to_have_text(["stale_score", "rollback", "occupancy_gain"])
    page.locator("#filter").fill("failed")
    page.keyboard.press("Enter")
    expect(page.locator("td.name")).to_have_text(["stale_score"])
    page.get_by_role("link", name="Edit the upload").click()
    expect(page.locator("main .finding.error")).to_contain_text("Line ")
    page.locator("#source").fill(
        page.locator("#source").input_value().replace("S_BRANCH =", "S_BRANCH")
    )
    analyze(page)
    expect(page.locator("h1")).to_contain_text("Of 3 functions, the stage changes 2")


def test_at_1280_px_the_table_and_the_instructions_are_whole(open_page, server, llc):
    path = server.url + server.function_path(kernel("attn_fwd_d64"), order="auto")
    page = open_page(path, viewport={"width": 1280, "height": 800})
    assert page.get_by_role("group", name="Regions").evaluate(
        "(box) => box.scrollWidth <= box.clientWidth"
    )
    page.goto(f"{path}/regions/3")
    assert page.locator(".listing th.t").bounding_box()["x"] < 400


def test_the_waiting_page_counts_the_seconds(open_page, server):
    source = kernel("mechanism_20k") + "# waiting\n"
    page = open_page(
        server.url + "/a/" + server.post(source, wait=False, policy="best").json()["id"]
    )
    expect(page.locator("main")).to_contain_text(re.compile(r"[1-9] seconds? so far"))
