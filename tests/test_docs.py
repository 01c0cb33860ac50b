import re

import pytest

from rematviz.settings import Settings
from rematviz_engine.record.finding_codes import FINDING_CODES
from rematviz_engine.record.reasons import FATES, REASONS
from rematviz_engine.setup.policies import POLICIES, SWITCHES
from tests.support import ROOT

PAGES = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("model.md", [*REASONS, *POLICIES, *SWITCHES, *(FATES.keys() - {"rejected"})]),
        ("deployment.md", [f"REMATVIZ_{name.upper()}" for name in Settings.model_fields]),
    ],
)
def test_every_name_is_documented(page, names):
    text = (ROOT / "docs" / page).read_text()
    assert [name for name in names if f"`{name}`" not in text] == []


def test_every_finding_has_its_entry_on_the_help_page():
    source = "".join(path.read_text() for path in (ROOT / "engine").rglob("*.py"))
    raised = set(re.findall(r'(?:_finding\(|warning\(|"code": )\s*"([a-z-]+)"', source))
    assert len(raised) > 20
    assert raised <= {*FINDING_CODES["error"], *FINDING_CODES["warning"]}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_between_pages_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
