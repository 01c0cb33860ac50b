"""From the author's file to the lines that hold its registers."""

import re

from playwright.sync_api import expect

from tests.support import LBM


def upload_lbm(open_page, server):
    page = open_page(server.url)
    page.locator('[name="file"]').set_input_files(LBM)
    page.get_by_label("Target").select_option("gfx90a")
    page.get_by_role("button", name="Analyze").click()
    expect(page.locator("#verdict")).to_contain_text(
        "lbm runs at 2 waves/EU with 186 VGPRs and no scratch", timeout=120_000
    )
    return page


def counts_by_line(table):
    """Each row's VGPRs, and how many of them are held across the loop."""
    rows = [row.locator("td").all_inner_texts() for row in table.locator("tbody tr").all()]
    return {
        line.strip(): (int(count.strip() or 0), int(held.strip() or 0))
        for line, _, count, held, _ in rows
    }


def test_the_overview_and_the_region_name_the_lines_held_across_the_loop(open_page, server, clang):
    page = upload_lbm(open_page, server)
    expect(page.locator("h1")).to_contain_text(
        "lines 29 and 50, computed before the loop at line 19"
    )
    on_overview = counts_by_line(page.locator("#peak-lines"))
    page.get_by_role("link", name="Who is live at the peak").click()
    expect(page.locator("#held")).to_contain_text("held across it: 38 for line 29, 38 for line 50")
    peak = int(re.search(r"peaks at (\d+)", page.locator("h1").inner_text())[1])
    for lines in (on_overview, counts_by_line(page.locator(".by-line"))):
        assert (lines["29"][1], lines["50"][1]) == (38, 38)
        assert sum(count for count, _ in lines.values()) == peak


def test_a_line_leads_to_its_registers_and_back(open_page, server, clang):
    page = upload_lbm(open_page, server)
    page.keyboard.press("4")
    page.locator("#line-50").click()
    expect(page.locator("h1")).to_contain_text("Line 50 holds 38 of the")
    expect(page.locator("#file .selected")).to_be_in_viewport()
    page.locator(".live-registers a.reg").first.click()
    expect(page.locator("#content")).to_contain_text("charged to its user at lbm.hip:50")
    page.get_by_role("link", name="Open step").click()
    page.locator("#card").get_by_role("link", name="lbm.hip:50").click()
    expect(page.locator("#file .selected")).to_contain_text("dst[q * cells + cell]")
    expect(page.locator("#file .selected")).to_be_in_viewport()


def test_a_flag_for_clang_can_be_added_and_taken_away(open_page, server, clang):
    page = upload_lbm(open_page, server)
    for flags, words in (("-DFIX", "4 waves/EU with 110 VGPRs"), ("", "2 waves/EU with 186 VGPRs")):
        page.get_by_text("Change settings").click()
        page.get_by_label("Flags for clang").fill(flags)
        page.get_by_role("button", name="Analyze again").click()
        expect(page.locator("#verdict")).to_contain_text(words, timeout=120_000)
