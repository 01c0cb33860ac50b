"""A function's fixes and plans, and the best of them within a cap on added work."""

from msgspec import Struct, structs

from rematviz.jobs.optimize import plans_address
from rematviz.store.format import OWN_BUILD, StoredBuild, StoredPlans, unpack
from rematviz.store.reader import StoredFunction
from rematviz_engine.fixes.fix import Fix
from rematviz_engine.optimize.plans import OptimizedFunction, PlanFigures, Preference
from rematviz_engine.optimize.sentences import optimize_verdict


class BuildLinks(Struct, frozen=True):
    """`steps` and `assembly` are pages. `files` has the downloads by suffix, and `withheld` why others lack."""

    steps: str | None
    assembly: str | None
    files: dict[str, str]
    withheld: dict[str, str]


class FixLinks(Struct, frozen=True):
    """`comparison` is the page of before and after, and `analysis` that of the upload with the fix."""

    analysis: str | None
    comparison: str | None
    patch: str | None


class OptimizeView(OptimizedFunction, frozen=True, kw_only=True):
    """`result` is the best within `max_added_work`. The links are in the order of `options` and `fixes`."""

    max_added_work: float
    goal: int | None
    runnable: bool
    module_notes: list[str]
    own_build: BuildLinks
    builds_of_options: list[BuildLinks]
    links_of_fixes: list[FixLinks]


def build_optimize_view(
    function: StoredFunction, stored: StoredPlans, preference: Preference, base_url: str
) -> OptimizeView:
    found = stored.trade.fixes
    trade = structs.replace(stored.trade, fixes=preference.ranked(found, stored.trade.baseline))
    answer = preference.answer(trade)
    fix = answer if isinstance(answer, Fix) else None
    option = answer if isinstance(answer, PlanFigures) else None
    added_work = answer.added_work_percent if answer else 0.0
    result = fix.built if fix else option or trade.baseline
    return OptimizeView(
        **structs.asdict(trade),
        result=result,
        added_work_percent=added_work,
        chosen=trade.options.index(option) if option else None,
        chosen_fix=trade.fixes.index(fix) if fix else None,
        links_of_fixes=[
            _fix_links(function, stored, found.index(each), base_url) for each in trade.fixes
        ],
        verdict=optimize_verdict(trade, result, added_work, preference, fix),
        max_added_work=preference.max_added_work,
        goal=preference.goal,
        runnable=stored.is_runnable,
        module_notes=stored.notes,
        own_build=_own_links(function, stored, base_url),
        builds_of_options=[
            _plan_links(function, stored, place, base_url) for place in range(len(stored.plans))
        ],
    )


def stored_view(function: StoredFunction, root: str) -> OptimizeView | None:
    """None until fixes have been looked for."""
    packed = function.analysis.library.store.part(*plans_address(function))
    if packed is None:
        return None
    return build_optimize_view(function, unpack(packed, StoredPlans), Preference(), root)


def _fix_links(
    function: StoredFunction, stored: StoredPlans, place: int, base_url: str
) -> FixLinks:
    own, key = function.analysis.id, function.summary.key
    fixed = function.analysis.library.find(
        stored.fix_analyses[place] or ""
    )  # It can be deleted alone.
    patch = f"{base_url}/api/v1/analyses/{own}/functions/{key}/fixes/{place}.diff"
    return FixLinks(
        analysis=f"{base_url}/a/{fixed.id}/f/{key}" if fixed else None,
        comparison=f"{base_url}/compare/{own}/{fixed.id}?function={key}" if fixed else None,
        patch=patch if stored.trade.fixes[place].patch else None,
    )


def _own_links(function: StoredFunction, stored: StoredPlans, base_url: str) -> BuildLinks:
    """The analysis shows that build only if it was made with the same compiler."""
    is_shown = function.summary.built == stored.trade.baseline
    return BuildLinks(
        steps=None,
        assembly=f"{base_url}{function.path}/phases/allocated" if is_shown else None,
        files=_downloads(function, OWN_BUILD, stored.own, base_url),
        withheld=stored.own.withheld,
    )


def _plan_links(
    function: StoredFunction, stored: StoredPlans, place: int, base_url: str
) -> BuildLinks:
    build = stored.plans[place]
    pages = f"{base_url}/a/{build.analysis}/f/{function.summary.key}"
    is_stored = function.analysis.library.find(build.analysis or "")  # It can be deleted alone.
    return BuildLinks(
        steps=f"{pages}/steps" if is_stored else None,
        assembly=f"{pages}/phases/allocated" if is_stored else None,
        files=_downloads(function, str(place), build, base_url),
        withheld=build.withheld,
    )


def _downloads(
    function: StoredFunction, name: str, build: StoredBuild, base_url: str
) -> dict[str, str]:
    folder = (
        f"{base_url}/api/v1/analyses/{function.analysis.id}/functions/{function.summary.key}/waves"
    )
    return {suffix: f"{folder}/{name}.{suffix}" for suffix in build.files}
