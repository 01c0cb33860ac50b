from pathlib import Path

from playwright.sync_api import expect

from tests.support import LBM, kernel, stated_in


def test_from_the_overview_to_a_binary_its_steps_and_back(open_page, server, llc):
    page = open_page(server.url + server.function_path(kernel("chem"), "chem.mir", order="auto"))
    page.get_by_role("button", name="Find fixes").click()
    chosen = page.locator("#plans tr.selected td").first
    expect(chosen).to_have_text("8", timeout=120_000)
    expect(page.locator("svg.chart .point")).to_have_count(page.locator("#plans tbody tr").count())

    page.get_by_label("Take the best within").fill("0.3")
    page.keyboard.press("Enter")
    expect(chosen).to_have_text("6")
    expect(page.locator("h1")).to_contain_text("goes from 5 to 6 waves/EU")
    with page.expect_download() as download:
        page.get_by_role("link", name="assembly (.s)").click()
    assert stated_in(Path(download.value.path()).read_text())["occupancy"] == 6

    page.locator("svg.chart .chosen").click()
    page.wait_for_url("**plan=*")
    page.locator("#plans .selected").get_by_role("link", name="steps").click()
    expect(page.locator(".card h1")).to_contain_text("is rematerialized")
    page.go_back()
    page.go_back()
    expect(chosen).to_have_text("6")
    page.go_back()
    expect(chosen).to_have_text("8")
    expect(page.get_by_label("Take the best within")).to_have_value("10")

    page.get_by_label("Target").select_option("gfx942")
    page.get_by_role("button", name="Find fixes").click()
    expect(page.locator("main .finding.error")).to_contain_text("compiled for another target")


def test_from_source_to_a_patch_its_before_and_after_and_back(open_page, server, clang):
    source = f"{LBM.read_text()}// No other test has found the fixes of this one.\n"
    path = server.function_path(source, "lbm.hip", target="gfx90a", order="auto")
    page = open_page(server.url + path)
    page.get_by_role("button", name="Find fixes").click()
    expect(page.locator("#picked")).to_be_visible(timeout=120_000)

    page.locator("#plans").get_by_role("link", name="Make the variable x fresh in the loop").click()
    expect(page.locator("#patch .added")).to_contain_text('"+v"(x)')
    expect(page.locator(".maps figure")).to_have_count(2)
    with page.expect_download() as download:
        page.get_by_role("link", name="Download the patch").click()
    assert Path(download.value.path()).read_text().startswith("--- a/lbm.hip\n")

    page.get_by_role("link", name="Apply and analyze").click()
    expect(page.locator("h1")).to_contain_text("4")
    page.go_back()
    expect(page.locator("#picked")).to_contain_text("Make the variable x fresh")
    page.get_by_role("link", name="Overview").click()
    expect(page.locator("#best-fix")).to_contain_text("goes from 2 to")
