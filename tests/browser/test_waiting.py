import os
import re
import signal

import pytest
from playwright.sync_api import expect

from rematviz.inputs.archives import pack_files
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


@pytest.mark.parametrize(("form", "field"), [("scan", "target"), ("diff", "new.target")])
def test_a_slow_refusal_names_its_cause_and_hands_the_form_back(form, field, open_page, tmp_path):
    with running_server(tmp_path / "db") as server:
        for worker in server.workers():
            os.kill(worker, signal.SIGSTOP)
        fields = {field: "gfx906"} | ({"new.policy": "best"} if form == "diff" else {})
        archive = pack_files({"notes.txt": b"", "more.txt": b""})
        sent = server.client.post(f"/{form}s", files={"file": ("mine.tar", archive)}, data=fields)
        page = open_page(server.url + sent.headers["location"], expects_errors=True)
        expect(page.get_by_role("progressbar", name="Progress")).to_be_visible()
        for worker in server.workers():
            os.kill(worker, signal.SIGCONT)
        expect(page.locator(f'[name="{field}"]')).to_have_value("gfx906")
        expect(page.get_by_role("alert").filter(visible=True)).to_contain_text(
            re.compile("no (file|kernel)")
        )
        expect(page.locator("form").filter(has_text="mine.tar")).to_be_visible()
        page.close()


def test_a_link_that_fails_says_why(open_page, server):
    page = open_page(server.url + server.function_path(case("rollback")), expects_errors=True)
    page.evaluate("visit('/a/00000000000000000000000000000000')")
    expect(page.locator("#failure")).to_contain_text("There is no analysis at this address")
