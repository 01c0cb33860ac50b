"""One function across LLVM's versions: its table, and the analysis behind each row."""

import asyncio

from fastapi import APIRouter, Response

from rematviz.problems import not_found
from rematviz.render.report import versions_markdown
from rematviz.store.reader import StoredFunction
from rematviz.web.forms import open_analysis
from rematviz.web.frame import FUNCTION, Page
from rematviz.web.reruns import inherited_choices, rerun_request
from rematviz.web.responses import API_FUNCTION, answers, json_response, new_api_router
from rematviz.web.services import NamedFunction, Server, Services, require_analysed
from rematviz_engine.explain.versions import NO_VERSIONS
from rematviz_engine.record.schema import Versions
from rematviz_engine.remat.policy_table import POLICIES

_AS_RELEASED = ("enable", "disable", "goal", "force", "forbid", "versions", "follow_compiler")

router = APIRouter(include_in_schema=False)
api_router = new_api_router()


@api_router.get(f"{API_FUNCTION}/versions", responses=answers(Versions))
def get_versions(function: NamedFunction) -> Response:
    """What each LLVM does to the function. A large one needs the setting `versions`."""
    if versions := function.summary.versions:
        return json_response(versions)
    require_analysed(function)
    if not function.can_compare_versions:
        raise not_found(NO_VERSIONS)
    raise not_found(
        'This table is computed on request: POST {"versions": true} to the analysis\'s /reruns.'
    )


@router.get(f"{FUNCTION}/versions")
def versions_page(page: Page) -> Response:
    function = page.function
    versions = function.summary.versions
    markdown = versions and versions_markdown(versions)
    return page.render("versions.html", "/versions" if versions else "", markdown=markdown)


@router.get(f"{FUNCTION}/versions/{{policy}}")
async def open_version(services: Server, id: str, key: str, policy: str) -> Response:
    """The very analysis that a row stands for: that LLVM as it was released, on the same order."""
    function = await asyncio.to_thread(services.function, id, key)
    if policy not in POLICIES:
        raise not_found("The table has no such row.")
    changes = {"policy": policy, **_same_compiler(function, services)}
    chosen = (
        inherited_choices(function.analysis.header, _AS_RELEASED)
        | dict.fromkeys(_AS_RELEASED)
        | changes
    )
    asked = await rerun_request(function.analysis, chosen, changes, services)
    return await open_analysis(services, asked, below=f"/f/{key}")


def _same_compiler(function: StoredFunction, services: Services) -> dict[str, str]:
    """Of several, another policy would prefer another."""
    compiler = function.summary.compiler
    names = services.toolchain.names
    has_choice = len(names) > 1 and not function.analysis.header.is_recorded
    return (
        {"compiler": compiler.version}
        if has_choice and compiler and compiler.version in names
        else {}
    )
