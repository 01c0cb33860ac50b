"""More waves: a function's plans, and the best of them within a cap on added work."""

from msgspec import Struct, structs

from rematviz.store.function import StoredFunction
from rematviz.store.waves import OWN_BUILD, StoredBuild, StoredWaves
from rematviz_engine.explain.waves import trade_verdict
from rematviz_engine.optimizer.ranking import Wish
from rematviz_engine.record.waves import OptimizedFunction


class BuildLinks(Struct, frozen=True):
    """`steps` and `assembly` are pages. `files` has the downloads by suffix, and `withheld` why others lack."""

    steps: str | None
    assembly: str | None
    files: dict[str, str]
    withheld: dict[str, str]


class WavesView(OptimizedFunction, frozen=True, kw_only=True):
    """`result` is the best within `max_added_work`. `builds_of_options` is in the order of `options`."""

    max_added_work: float
    goal: int | None
    runnable: bool
    module_notes: list[str]
    own_build: BuildLinks
    builds_of_options: list[BuildLinks]


def build_waves(function: StoredFunction, stored: StoredWaves, wish: Wish, base_url: str) -> WavesView:
    trade = stored.trade
    chosen = wish.choose(trade)
    option = None if chosen is None else trade.options[chosen]
    added_work = option.added_work_percent if option else 0.0
    result = option or trade.baseline
    return WavesView(
        **structs.asdict(trade),
        result=result,
        added_work_percent=added_work,
        chosen=chosen,
        verdict=trade_verdict(trade, result, added_work, wish),
        max_added_work=wish.max_added_work,
        goal=wish.goal,
        runnable=stored.is_runnable,
        module_notes=stored.notes,
        own_build=_own_links(function, stored, base_url),
        builds_of_options=[_plan_links(function, stored, place, base_url) for place in range(len(stored.plans))],
    )


def _own_links(function: StoredFunction, stored: StoredWaves, base_url: str) -> BuildLinks:
    """The analysis shows that build only if it was made with the same compiler."""
    is_shown = function.summary.built == stored.trade.baseline
    return BuildLinks(
        steps=None,
        assembly=f"{base_url}{function.path}/phases/allocated" if is_shown else None,
        files=_downloads(function, OWN_BUILD, stored.own, base_url),
        withheld=stored.own.withheld,
    )


def _plan_links(function: StoredFunction, stored: StoredWaves, place: int, base_url: str) -> BuildLinks:
    build = stored.plans[place]
    pages = f"{base_url}/a/{build.analysis}/f/{function.summary.key}"
    return BuildLinks(
        steps=f"{pages}/steps",
        assembly=f"{pages}/phases/allocated",
        files=_downloads(function, str(place), build, base_url),
        withheld=build.withheld,
    )


def _downloads(function: StoredFunction, name: str, build: StoredBuild, base_url: str) -> dict[str, str]:
    folder = f"{base_url}/api/v1/analyses/{function.analysis.id}/functions/{function.summary.key}/waves"
    return {suffix: f"{folder}/{name}.{suffix}" for suffix in build.files}
