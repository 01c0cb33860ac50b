from playwright.sync_api import expect

from tests.engine.llvm.test_check_lines import CHECKED


def test_from_the_offer_to_the_replay_and_back(open_page, server):
    page = open_page(server.url + server.function_path(CHECKED))
    page.get_by_role("button", name="Replay and check CHECK").click()
    expect(page.locator("#checks")).to_contain_text("No policy moves the same registers.")
    page.get_by_role("button", name="Show the policy's own moves").click()
    expect(page.locator("#replays")).to_contain_text("This test has CHECK lines")
    expect(page.locator("#checks")).to_have_count(0)
