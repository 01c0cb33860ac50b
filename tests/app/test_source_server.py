"""Source on a server: who compiles it, and the views that show it."""

import html
import io
import re
import shlex
import subprocess
import zipfile

import pytest

from tests.support import SOURCE, form, poll, read
from tools.server import api_path, running_server

FILTER = (SOURCE / "filter.cl").read_text()


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    """A shared server that was given no compiler."""
    with running_server(
        tmp_path_factory.mktemp("bare") / "db", public_url="https://tools.example.com"
    ) as running:
        yield running


@pytest.fixture(scope="module")
def lbm(bare):
    page = bare.client.get("/examples/source").headers["location"]
    poll(bare, page)
    return f"{page}/f/lbm"


def get(server, page, **query):
    return server.client.get(api_path(page), params=query).raise_for_status().json()


def test_the_example_opens_with_no_compiler_and_under_another_policy(bare, lbm):
    assert bare.client.get("/api/v1/catalog").json()["compilers"] == []
    assert get(bare, lbm)["built"].items() >= {"vgprs": 186, "occupancy": 2}.items()
    assert get(bare, lbm)["findings"] == [], "if a run was not recorded: make examples"
    rerun = bare.client.post(
        f"/api/v1/analyses/{lbm.split('/')[2]}/reruns", json={"policy": "proposed"}
    )
    assert rerun.json()["functions"][0]["built"]["vgprs"] == 186


def test_every_grouping_adds_up_to_the_pressure(bare, lbm):
    peak = get(bare, lbm)["peak"]
    region = get(bare, f"{lbm}/regions/{peak['region']}")
    code = get(bare, f"{lbm}/code")
    at_peak = code["stack"]["rows"].index(peak["row"])
    totals = {
        sum(each["count"] for each in region["by_source"]),
        sum(each["registers"] for each in region["by_variable"]),
        sum(each["count"] for each in code["sources"]),
        sum(band["counts"][at_peak] for band in code["stack"]["bands"]),
    }
    assert totals == {region["region"]["before"]["arch_vgpr"]}
    of_line = get(bare, f"{lbm}/regions/{peak['region']}", source="lbm.hip:50")["live"]
    assert sum(each["live"] for each in of_line) == 2 * 19
    assert {each["source"]["is_users_line"] for each in of_line} == {True}


def test_a_line_leads_to_its_assembly(bare, lbm):
    rows = get(bare, f"{lbm}/phases/allocated", source="lbm.hip:50")["rows"]
    assert sum("global_store_dwordx2" in row["text"] for row in rows) == 19


def test_debug_instructions_are_folded_on_pages_and_whole_in_the_api(bare, lbm):
    for tail in ("source", "regions/4", "steps/2", "phases/given", "code?line=29"):
        assert "DBG_VALUE" not in bare.client.get(f"{lbm}/{tail}").raise_for_status().text
    assert "DBG_VALUE" in bare.client.get(f"{lbm}/source?debug=true").text
    assert [row["row"] for row in get(bare, f"{lbm}/source")["listing"]["rows"]] == list(range(200))


@pytest.mark.slow
def test_every_kind_of_link_leads_somewhere_and_has_its_json(bare, lbm):
    pending, shapes = [lbm], set()
    for path in pending:
        response = bare.client.get(path, follow_redirects=True)
        assert response.status_code == 200, path
        for link in map(html.unescape, re.findall(r'href="(/a(?:pi)?/[^"#]*)', response.text)):
            shape = re.sub(r"=[^&]*|/\d+", "", link)
            if shape not in shapes and link.count("&") < 3:
                shapes.add(shape)
                pending.append(link)
    assert any("/phases/rescheduled" in path and path.startswith("/api") for path in pending)


@pytest.mark.parametrize("tail", ["code?line=53", "code?file=/etc/passwd"])
def test_what_is_not_in_the_source_is_not_found(tail, bare, lbm):
    assert bare.client.get(f"{lbm}/{tail}").status_code == 404


def test_go_to_a_source_line(bare, lbm):
    assert (
        bare.client.get(f"{lbm}/find?q=lbm.hip:29")
        .headers["location"]
        .endswith("/code?file=lbm.hip&line=29")
    )


def test_a_server_compiles_no_strangers_source_and_its_advice_works(clang, llc, tmp_path):
    (tmp_path / "filter.cl").write_text(FILTER)
    settings = {"public_url": "https://tools.example.com", "llc": llc, "clang": clang}
    with running_server(tmp_path / "db", **settings) as server, server.as_stranger() as shared:
        assert server.post(FILTER, "filter.cl", target="gfx900", order="auto").status_code == 201
        refusal = shared.post(FILTER, "filter.cl", target="gfx900", order="auto").json()
        assert refusal["code"] == "source-not-compiled"
        _, *flags = shlex.split(refusal["detail"].partition("kernel.ll: ")[2])

        def has_text(flags):
            subprocess.run([clang, "-nogpulib", *flags], cwd=tmp_path, check=True)
            page = shared.function_path((tmp_path / "kernel.ll").read_text(), order="auto")
            return get(shared, f"{page}/code")["has_text"]

        assert has_text(flags)
        # The file is on the server's disk, under the path and the checksum that the IR names.
        assert not has_text([flag for flag in flags if flag != "-gembed-source"])


@pytest.mark.parametrize(
    "flags",
    [{"clang_flags": "-fplugin=x.so"}, {"clang_flags": "-o out"}, {"llc_flags": "-load=x.so"}],
)
def test_a_server_takes_only_listed_flags(flags, server):
    assert (
        server.post(FILTER, "filter.cl", target="gfx900", **flags).json()["code"]
        == "invalid-option"
    )


def test_source_and_its_name_stay_text(server, clang):
    attack = "<img src=x onerror=alert(1)>"
    page = server.function_path(
        FILTER.replace("k];", f"k]; // {attack}"), '"><img>.cl', target="gfx900", order="auto"
    )
    for tail in ("", "/code?line=14", "/regions/3"):
        text = server.client.get(page + tail).raise_for_status().text
        assert ("<img" in text, "&lt;img" in text) == (False, True)


def test_comparing_two_builds_leads_with_what_was_built(server, clang):
    source = FILTER.replace("#define TAPS 48", "")
    pages = [
        server.function_path(
            source, "k.cl", target="gfx900", order="auto", clang_flags=f"-DTAPS={n}"
        )
        for n in (48, 8)
    ]
    a, b = (get(server, page)["built"] for page in pages)
    comparison = server.client.get(
        "/api/v1/compare/{}/{}".format(*(page.split("/")[2] for page in pages))
    ).json()
    assert re.match(
        f"A is built with {a['vgprs']} VGPRs.* B is built with {b['vgprs']} VGPRs",
        comparison["message"],
    )
    assert comparison["differs_in"] == ["clang flags"]


def test_a_triton_kernel_comes_as_files_or_as_a_zip(server, triton_cache):
    files = [("file", (path.name, path.read_bytes())) for path in triton_cache.iterdir()]
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for _, (name, content) in files:
            archive.writestr(f"cache/kernel/{name}", content)
    loose = server.client.post("/api/v1/analyses", files=files).json()["functions"][0]
    zipped = server.post(packed.getvalue(), "kernel.zip", order="auto").json()["functions"][0]
    assert loose["built"]["lds_bytes"] > 0
    assert (loose["built"], loose["peak"]) == (zipped["built"], zipped["peak"])


def test_another_compiler_can_be_chosen(server, llc, triton):
    page = server.function_path(read("ir", "nbody."), order="auto")
    other = server.client.get("/api/v1/catalog").json()["compilers"][-1]
    assert f"<option>{other}</option>" in server.client.get(page).text
    rerun = server.client.post(
        f"/api/v1/analyses/{page.split('/')[2]}/reruns", json={"compiler": other}
    ).json()
    assert "Triton" not in get(server, page)["compiler"]["version"]
    assert rerun["functions"][0]["compiler"]["version"] == other


def test_a_function_without_locations_has_no_source_view(server):
    page = server.function_path(form("stop-before"))
    assert "compile it with -g" in server.client.get(f"{api_path(page)}/code").json()["detail"]
    assert server.client.get(f"{page}/code").headers["location"] == page
