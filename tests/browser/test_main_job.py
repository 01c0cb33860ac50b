from playwright.sync_api import expect

from tests.support import case, path_of
from tools.server import running_server


def upload(page, name):
    page.get_by_label("File", exact=True).set_input_files(path_of("corpus", name))
    page.get_by_text("Options:").click()
    page.get_by_label("As uploaded").check()
    page.get_by_label("Policy").select_option("llvm-24-b010a18d")
    page.get_by_role("button", name="Analyze").click()


def test_upload_step_and_open_the_permalinks_after_a_restart(open_page, tmp_path):
    with running_server(tmp_path / "db") as server:
        page = open_page(server.url)
        upload(page, "attn_bwd")
        expect(page.locator("h1")).to_contain_text("spilling is reduced")
        page.get_by_role("link", name="First change").click()
        expect(page.locator("#card h1")).to_contain_text("is rematerialized")
        expect(page.locator(".listing tr.added")).to_have_count(1)
        move = page.url, page.locator("h1").inner_text()

        page.goto(server.url)
        upload(page, "attn_fwd_d64")
        expect(page.locator("h1")).to_contain_text("rolled back")
        page.get_by_role("link", name="Why it was rolled back").click()
        expect(page.locator("#card h1")).to_contain_text("The MIR equals the input again")
        rollback = page.url, page.locator("h1").inner_text()

    with running_server(tmp_path / "db", port=int(server.url.rpartition(":")[2])):
        for url, text in (move, rollback):
            assert open_page(url).locator("h1").inner_text() == text


def test_links_and_forms_work_without_javascript(open_page, server):
    page = open_page(server.url, java_script_enabled=False)
    page.locator("#source").fill(case("users-two-regions"))
    page.get_by_role("button", name="Analyze").click()
    expect(page.locator("h1")).to_contain_text("stays at 9")
    page.get_by_label("Policy", exact=True).select_option("proposed")
    page.get_by_role("button", name="Set policy").click()
    page.get_by_role("link", name="First change").click()
    page.get_by_role("link", name="Next ›").click()
    expect(page.locator("#card h1")).to_contain_text("recount")
    page.locator("#find").fill("%2")
    page.locator("#find").press("Enter")
    expect(page.locator("h1")).to_contain_text("was rematerialized into R1 and R2")


def test_pasted_text_shows_its_target(open_page, server):
    page = open_page(server.url)
    page.locator("#source").fill(case("wide-load-two-users"))
    page.locator("#source").blur()
    expect(page.locator('[name="target"] option').first).to_have_text("gfx600, from the file")


def test_a_forced_unsafe_move_gets_its_own_permalink_and_the_checkers_finding(open_page, server):
    start = f"{server.url}{server.function_path(case('scc-live'))}/regs/5"
    page = open_page(start)
    page.get_by_role("button", name="Force its move").click()
    expect(page.locator(".finding.error:visible")).to_contain_text("overwrites $scc")
    assert page.url != start
    page.get_by_role("button", name="Undo all what-ifs").click()
    expect(page).to_have_url(start)


def test_the_waiting_page_turns_into_the_result(open_page, server):
    accepted = server.post(path_of("corpus", "hash").read_bytes(), wait=False, policy="best")
    expect(open_page(accepted.json()["permalink"]).locator("h1")).to_contain_text("the best found")


def test_pasting_a_test_shows_which_llvm_breaks_it_and_a_row_opens_that_run(open_page, server):
    page = open_page(server.url + server.function_path(case("wide-load-two-users")))
    expect(page.locator("#versions summary")).to_be_in_viewport()
    expect(page.locator("#versions summary")).to_contain_text("llvm-24-1cc81891 does not")
    page.get_by_role("link", name="llvm-24-6bc4aaf6", exact=True).click()
    expect(page.locator("h1")).to_contain_text("Broken rewrite")
    page.go_back()
    expect(page.get_by_label("Policy")).to_have_value("auto")
