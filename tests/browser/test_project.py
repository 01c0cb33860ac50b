"""A project's page, from the upload to the comparison with a later build."""

import re

import pytest
from playwright.sync_api import expect

from tests import projects
from tests.browser.waiting import wait_for_htmx
from tests.support import SOURCE


@pytest.fixture(scope="module")
def libraries(clang, linker, tmp_path_factory):
    return [
        projects.build_library(projects.write_project(tmp_path_factory.mktemp("library"), held))
        for held in (projects.FITS, projects.SPILLS)
    ]


def names(page):
    return page.locator("#kernels td.kernel a:first-child")


def test_upload_sort_filter_open_go_back_and_compare(server, open_page, libraries):
    page = open_page(f"{server.url}/scan")
    page.locator("[name=file]").first.set_input_files(libraries[0])
    page.get_by_role("button", name="Scan").click()
    expect(page.locator("h1")).to_contain_text("Of 12 kernels for gfx1100, gfx900 and gfx942, none")
    expect(names(page)).to_have_text(["tile<24>", "steady", "grows"])
    wait_for_htmx(page)

    page.locator("#sort-kernel").click()
    expect(names(page)).to_have_text(["grows", "steady", "tile<24>"])
    page.locator("#sort-kernel").click()
    expect(names(page).last).to_have_text("grows")
    page.locator("#filter").fill("tile gfx942")
    page.keyboard.press("Enter")
    expect(page.locator("#matching")).to_have_text("2 kernels.")
    page.get_by_role("link", name="+1 more").click()
    expect(names(page)).to_have_text(["tile<4>", "tile<24>"])

    names(page).last.click()
    expect(page.locator("h1")).to_contain_text("2 waves/EU")
    expect(page.locator("#content")).to_contain_text("compile_commands.json")
    page.go_back()
    expect(names(page)).to_have_text(["tile<4>", "tile<24>"])
    expect(page.locator("#filter")).to_have_value("tile gfx942")

    page.locator("#second [name=file]").set_input_files(libraries[1])
    page.get_by_role("button", name="Compare").click()
    expect(page.locator("h1")).to_have_text("Of 12 kernels on both sides, 3 are hurt.")
    expect(page.locator("#kernels tbody tr").first).to_contain_text(re.compile(r"hurt\s+grows"))
    page.get_by_role("link", name="Swap old and new").click()
    expect(page.locator("h1")).to_contain_text("3 are helped")


def test_a_refused_upload_is_kept_and_a_row_of_source_opens_its_analysis(server, open_page, clang):
    page = open_page(f"{server.url}/scan", expects_errors=True)
    page.locator("[name=file]").first.set_input_files(SOURCE / "templates.hip")
    page.get_by_role("button", name="Scan").click()
    expect(page.get_by_role("alert").filter(visible=True)).to_contain_text("target")
    page.locator("[name=target]").fill("gfx90a")
    page.get_by_role("button", name="Scan").click()
    row = page.locator("#kernels tbody tr").first
    expect(row).to_contain_text("bigacc", timeout=20_000)
    spills = row.locator("td.over").inner_text().split()[0]
    row.get_by_role("link").click()
    expect(page.locator(".figures")).to_contain_text(spills, timeout=30_000)
    assert "/a/" in page.url
    page.go_back()
    expect(row).to_contain_text("bigacc")


def test_the_api_scans_and_compares(server, libraries):
    old, new = (
        server.client.post(
            "/api/v1/scans",
            files={"file": ("lib.so", each.read_bytes())},
            data={"target": "gfx942"},
        ).json()
        for each in libraries
    )
    assert server.client.get(f"/api/v1/scans/{new['id']}").json() == new
    assert server.client.get(f"/api/v1/scans/{new['id']}/kernels/0").json()["name"] == "grows"
    assert server.client.get(f"/api/v1/scans/{new['id']}/kernels/4").status_code == 404
    diff = server.client.get(f"/api/v1/scans/{new['id']}/against/{old['id']}").json()
    assert (diff["counts"]["hurt"], diff["counts"]["same"]) == (1, 3)
    assert "grows" in server.client.get(f"/api/v1/scans/{new['id']}/markdown").text
    assert server.client.get(f"/a/{new['id']}").status_code == 404
    cut = server.client.post(
        "/api/v1/scans", files={"file": ("a.so", libraries[0].read_bytes()[:999])}
    )
    assert (cut.status_code, "damaged" in cut.json()["detail"]) == (422, True)


def test_a_strangers_scan_reads_no_file_of_the_server(server, clang, tmp_path):
    secret = tmp_path / "secret.h"
    secret.write_text("__global__ void the_secret() {}")
    with server.as_stranger() as stranger:
        answer = stranger.client.post(
            "/api/v1/scans",
            files={"file": ("a.hip", f'#include "{secret}"')},
            data={"target": "gfx90a"},
        )
    assert (answer.is_error, "the_secret" in answer.text) == (True, False)
