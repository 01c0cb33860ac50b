"""A reviewer's way: from a folder of tests to a step, and from there to a file that needs no server."""

from click.testing import CliRunner
from playwright.sync_api import expect

from rematviz.cli import main
from tests.support import LLVM_24A, case, kernel, run

HOSTILE = '</title></style><img src=x onerror=alert(1)><a href="//x">'


def test_from_a_folder_to_the_first_decision_that_parts(open_page, server, tmp_path):
    for name in ("users-two-regions", "rollback"):
        (tmp_path / f"{name}.mir").write_text(case(name))
    page = open_page(f"{server.url}/diff", expects_errors=True)
    page.get_by_label("or a folder").first.set_input_files(tmp_path)
    for side in ("old", "new"):
        page.get_by_label(f"{side}: policy").select_option(LLVM_24A)
    page.get_by_role("button", name="Compare").click()
    expect(page.get_by_role("alert").first).to_contain_text("The two sides are the same")

    page.get_by_label("new: multi-region on").check()
    page.get_by_role("button", name="Compare").click()
    expect(page.locator("h1")).to_contain_text("1 of 2 functions changes", timeout=60_000)
    page.locator("#changes").get_by_role("link", name="moved into").click()
    expect(page.locator("#card h1")).to_contain_text("is rematerialized")

    page.go_back()
    page.get_by_role("link", name="Change the sides").click()
    page.get_by_label("new: multi-region off").check()
    expect(page.get_by_label("new: multi-region on")).not_to_be_checked()
    page.get_by_role("button", name="Compare").click()
    expect(page.locator("h1")).to_contain_text("Nothing changes in the 2 functions", timeout=60_000)


def test_the_file_steps_through_the_moves_offline(browser, tmp_path):
    source = kernel("poly_f32").replace("name:            poly_f32", f"name: '{HOSTILE}'")
    (tmp_path / "<b>k.mir").write_text(source)
    flags = [
        "--order",
        "as-is",
        "--target",
        "gfx900",
        "--goal",
        "6",
        "--html",
        str(tmp_path / "out.html"),
    ]
    CliRunner().invoke(main, ["analyze", str(tmp_path / "<b>k.mir"), *flags])
    steps = [
        step
        for step in run(source, target="gfx900", goal=6)["steps"]
        if step["kind"] == "rematerialize"
    ]

    with browser.new_context(offline=True) as context:
        page = context.new_page()
        requests, complaints = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto((tmp_path / "out.html").as_uri())
        expect(page.locator(".shown .where")).to_have_text(HOSTILE)
        page.get_by_role("link", name="Step through the moves").click()
        expect(page.locator("h1:visible")).to_contain_text(steps[0]["message"])
        page.keyboard.press("ArrowRight")
        expect(page.locator("h1:visible")).to_contain_text(steps[1]["message"])
        expect(page.locator(".shown tr.added")).to_have_count(1)
        page.go_back()
        expect(page.locator("h1:visible")).to_contain_text(steps[0]["message"])
        assert page.locator("img").count() == 0
        assert (len(requests), complaints) == (1, [])


def test_from_a_step_to_its_small_test_and_through_that(open_page, server):
    page = open_page(server.url + server.function_path(case("rollback"), policy=LLVM_24A))
    page.get_by_role("link", name="Why it was rolled back").click()
    page.get_by_role("button", name="Reduce to a test").click()
    expect(page.locator("#reduced")).to_contain_text("# RUN: llc", timeout=90_000)
    page.get_by_role("button", name="Step through the test").click()
    expect(page.locator("h1")).to_contain_text("rolled back", timeout=60_000)


def test_new_files_keep_the_earlier_ones_of_a_diff(open_page, server, tmp_path):
    body = {"files": {"k.mir": case("occupancy-gain")}, "base_files": {"k.mir": case("rollback")}}
    diff = server.client.post("/api/v1/diffs", json=body).json()
    (tmp_path / "k.mir").write_text(case("spill-reduction"))
    page = open_page(f"{server.url}/diff?like={diff['id']}")

    page.get_by_label("Files or an archive").set_input_files(tmp_path / "k.mir")
    page.get_by_role("button", name="Compare").click()

    expect(page.locator("#changes")).to_contain_text("spill_reduction")
    expect(page.locator("#changes")).to_contain_text("Only the old version has this function")
