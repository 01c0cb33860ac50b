from playwright.sync_api import expect

from tests.app.test_faults import Gate
from tests.support import case
from tools.server import running_server


def test_a_result_arrives_although_each_answer_is_slower_than_the_poll(open_page, tmp_path):
    gate = Gate(tmp_path)
    with running_server(tmp_path / "db", llc=gate.program) as server:
        page = open_page(server.post(case("rollback"), wait=False, order="llc").json()["permalink"])
        expect(page.locator("h1")).to_contain_text("Analysing")

        def slowly(route):
            page.wait_for_timeout(1500)
            route.continue_()

        page.route("**/a/*", slowly)
        gate.open()
        expect(page.locator("#verdict")).to_be_visible()
        page.close()
