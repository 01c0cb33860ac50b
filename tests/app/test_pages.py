import html
import re
from collections import Counter
from urllib.parse import parse_qs

import pytest

from tests.support import case, form, kernel, poll, reported

LINKS_OF_ONE_SHAPE = 6
PARTIAL = {"HX-Request-Type": "partial"}


def shapes_of(link):
    """Its route, alone and with each of its parameters."""
    path, _, query = link.partition("?")
    return [(re.sub(r"\d+", "", path), name) for name in ("", *parse_qs(query))]


def heading(response):
    return html.unescape(re.sub("<[^>]*>", "", re.search(r"<h1.*?</h1>", response.text, re.S)[0]))


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("source", "at the peak are addresses"),
        ("wave", "rises from 9 to 10"),
        ("spill", "spilling is reduced"),
        ("rollback", "rolled back"),
        ("regions", "rises from 9 to 10"),
        ("multi-def", "rises from 9 to 10"),
        ("scc", "stays at 8"),
        ("wide-load", "Broken rewrite"),
        ("attention", "rolled back"),
    ],
)
def test_each_example_tells_its_story(name, words, server):
    assert words in heading(
        poll(server, server.client.get(f"/examples/{name}").headers["location"])
    )


@pytest.mark.parametrize(
    ("source", "options"),
    [
        (case("rollback"), {"policy": "llvm-22"}),
        (case("wide-load-rollback"), {}),
        (case("chain-blocked"), {"policy": "best"}),
        (case("untouched-region"), {"policy": "llvm-22"}),
        (
            case("agpr-gfx90a")
            + form("post-ra").partition("\n...\n")[2]
            + case("occupancy-gain").replace("S_BRANCH", "S_BRANCH ="),
            {},
        ),
        (reported("physical-registers-live-through"), {}),
        (reported("same-result-with-and-without-debug"), {"force": "1"}),
        ("bb.0:\n  S_ENDPGM 0, implicit undef %0:vgpr_32", {"target": "gfx900"}),
    ],
    ids=[
        "rollback",
        "broken",
        "best",
        "gives up",
        "mixed file",
        "one region",
        "forced",
        "no region",
    ],
)
@pytest.mark.slow
def test_every_link_leads_somewhere(source, options, server):
    pending, shapes = [server.function_path(source, **options)], Counter()
    for path in pending:
        response = server.client.get(path, follow_redirects=True)
        assert response.status_code == 200, path
        for link in map(html.unescape, re.findall(r'href="(/a(?:pi)?/[^"#]*)', response.text)):
            is_rare = min(shapes[shape] for shape in shapes_of(link)) < LINKS_OF_ONE_SHAPE
            if is_rare and link not in pending:
                shapes.update(shapes_of(link))
                pending.append(link)
    assert len(pending) > 4


def test_the_verdict_is_the_same_in_html_json_and_the_title(server):
    page = server.client.get(server.function_path(case("rollback")))
    verdict = server.client.get(re.match("<(.*?)>", page.headers["link"])[1]).json()["verdict"]
    assert heading(page) == verdict
    assert f'property="og:title" content="{verdict}' in page.text


def test_htmx_gets_the_pane_alone(server):
    path = f"{server.function_path(case('occupancy-gain'))}/steps/5"
    whole, pane = server.client.get(path), server.client.get(path, headers=PARTIAL)
    assert ("<html" in whole.text, "<html" in pane.text) == (True, False)
    assert heading(whole) == heading(pane)
    assert "HX-Request-Type" in pane.headers["vary"]


def test_a_step_of_a_large_function_is_a_small_window(server):
    page = server.function_path(kernel("attn_bwd"))
    pane = server.client.get(f"{page}/steps", headers=PARTIAL, follow_redirects=True).text
    assert len(re.findall(r"<\w", pane)) < 1500


@pytest.mark.parametrize(
    ("query", "path"),
    [
        ("%2", "/regs/2"),
        ("3", "/regs/3"),
        ("bb.1", "/regions/1"),
        ("r0", "/regions/0"),
        ("line 14", "/regions/0?row=3"),
        ("14", "/regions/0?row=3"),
        ("mov", "q=mov"),
    ],
)
def test_go_to(query, path, server):
    response = server.client.get(
        f"{server.function_path(case('occupancy-gain'))}/find", params={"q": query}
    )
    assert response.headers["location"].endswith(path)


def test_refused_text_comes_back_in_its_form(server):
    broken = case("occupancy-gain").replace("11, implicit", "11 implicit")
    for sent in (
        {"data": {"source": broken, "policy": "proposed"}},
        {"files": {"file": ("k.mir", broken)}},
    ):
        page = server.client.post("/analyses", **sent, follow_redirects=True)
        assert (page.status_code, "Line 14, column 35" in page.text) == (422, True)
        assert broken in html.unescape(page.text)


def test_pasting_several_megabytes_works(server):
    pasted = case("occupancy-gain") + "# padding\n" * 400_000
    for sent in (
        {"data": {"source": pasted, "order": "as-is"}},
        {"files": {"source": (None, pasted), "order": (None, "as-is")}},
    ):
        assert server.client.post("/analyses", **sent).status_code == 303


def test_names_comments_and_file_names_stay_text(server):
    attack = "<img src=x onerror=alert(1)>"
    source = (
        case("occupancy-gain")
        .replace("name: occupancy_gain", f"name: '\"{attack}'")
        .replace("10, implicit $exec", f"10, implicit $exec ; {attack}")
    )
    page = server.function_path(source, f"{attack}.mir")
    analysis = page.split("/")[2]
    for path in (
        page,
        *(f"{page}/{tail}" for tail in ("steps/5", "regions/0", "regs/2", "source", "compare")),
        f"/compare/{analysis}/{analysis}",
    ):
        response = server.client.get(path)
        assert (response.status_code, "<img" in response.text, "&lt;img" in response.text) == (
            200,
            False,
            True,
        )
    disposition = server.client.get(f"/api/v1/analyses/{analysis}/upload").headers[
        "content-disposition"
    ]
    assert re.fullmatch(r'attachment; filename="[\w.-]+"', disposition)
