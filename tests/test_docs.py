import inspect
import re

import pytest

from rematviz.settings import Settings
from rematviz.web.manual import anchor_of
from rematviz_engine.explain import warnings
from rematviz_engine.explain.catalog import FATE_LABELS, FINDING_CODES, SWITCH_MEANINGS
from rematviz_engine.findings import Finding
from rematviz_engine.remat.facts import Fate
from rematviz_engine.remat.policies.policy import Bug
from rematviz_engine.remat.policy_table import POLICIES
from rematviz_engine.remat.rules.registry import reasons
from rematviz_engine.remat.stage_input import Switch
from tests.support import ROOT

PAGES = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]


@pytest.mark.parametrize(
    ("page", "names"),
    [
        (
            "model.md",
            [
                *reasons(),
                *POLICIES,
                *Switch,
                *(set(Fate) - {Fate.REJECTED}),
                *(bug.name for bug in Bug),
            ],
        ),
        ("deployment.md", [f"REMATVIZ_{name.upper()}" for name in Settings.model_fields]),
    ],
)
def test_every_name_is_documented(page, names):
    text = (ROOT / "docs" / page).read_text()
    assert [name for name in names if f"`{name}`" not in text] == []


def subclasses(kind):
    return [each for direct in kind.__subclasses__() for each in (direct, *subclasses(direct))]


def test_the_help_page_lists_exactly_the_findings_that_there_are():
    raised = {(kind.severity, kind.code) for kind in subclasses(Finding) if hasattr(kind, "code")}
    worded_in_place = re.findall(r'_finding\(\s*"([a-z-]+)"', inspect.getsource(warnings))
    raised |= {("warning", code) for code in worded_in_place}
    assert raised == {
        (severity, code) for severity, codes in FINDING_CODES.items() for code in codes
    }


def test_every_switch_and_fate_has_its_words():
    assert list(SWITCH_MEANINGS) == list(Switch)
    assert list(FATE_LABELS) == list(Fate)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_between_pages_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        assert not anchor or anchor in map(
            anchor_of, re.findall("^#+ (.*)", path.read_text(), re.M)
        ), anchor


def test_the_site_serves_each_page_with_its_links_and_images(server):
    index = server.client.get("/manual").text
    for page in (ROOT / "docs").glob("*.md"):
        assert page.stem == "README" or f'href="/manual/{page.stem}"' in index
        served = (
            server.client.get(f"/manual/{page.stem}")
            .text.partition("<article")[2]
            .partition("</article")[0]
        )
        assert served.count("<h2") == len(re.findall("^## ", page.read_text(), re.M))
        for address in set(re.findall(r'(?:href|src)="(?!http|#)([^"#]*)', served)):
            assert server.client.get(address).status_code == 200, address
    assert server.client.get("/manual/..%2FREADME").status_code == 404


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_table_has_its_heading(page):
    for table in re.findall(r"(?m)^(?:\|.*\n)+", page.read_text()):
        assert table.splitlines()[1].startswith("|--"), table
