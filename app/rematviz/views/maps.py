"""Where a listing's rows lie in the whole: pressure as one path, with ticks that are links."""

from dataclasses import dataclass

from rematviz.views.charts import Chart, profile_chart
from rematviz.views.function import StoredFunction
from rematviz.views.listing import Listing
from rematviz.views.region import RegionView
from rematviz_engine.record.profile import bucket_maxima

WIDTH, HEIGHT = 36, 560

_BUCKETS = 140
_SLICES = 28


@dataclass(frozen=True, slots=True)
class Tick:
    kind: str
    y: float
    row: int
    region: int | None


@dataclass(frozen=True, slots=True)
class FunctionMap:
    path: str
    ticks: list[Tick]


def _outline(function: StoredFunction) -> str:
    """From the regions' stored profiles, so that no row is read."""
    total, heights = len(function.record.rows), [0] * _BUCKETS
    for region in function.indexes.regions:
        above, below = region["rows"]
        first, stop = above * _BUCKETS // total, -(-below * _BUCKETS // total)
        profile = bucket_maxima(region["profile"], stop - first)
        for bucket in range(first, stop):
            heights[bucket] = max(heights[bucket], profile[(bucket - first) * len(profile) // (stop - first)])
    most = max(*heights, 1)
    return "M0 0" + "".join(f"H{round(WIDTH * height / most)}v{HEIGHT // _BUCKETS}" for height in heights) + "H0"


def function_map(function: StoredFunction, listing: Listing) -> FunctionMap:
    if not function.indexes.map_outline:
        function.indexes.map_outline = _outline(function)
    ticks: dict[int, Tick] = {}  # at most one in each slice, so that they can be told apart and clicked
    for row in listing["rows"]:
        if kind := row["change"] or ("peak" if row["is_peak"] else "evidence" if row["is_evidence"] else None):
            share = row["row"] / listing["total_rows"]
            ticks.setdefault(
                int(share * _SLICES), Tick(kind, round(share * (HEIGHT - 3), 1), int(row["row"]), row["region"])
            )
    return FunctionMap(function.indexes.map_outline, list(ticks.values()))


def region_map(function: StoredFunction, view: RegionView) -> Chart:
    above, below = view["region"]["rows"]
    count = below - above - 1

    def share(row: float) -> float:
        return min(max((row - above - 0.5) / count, 0), 1)

    stops = range(above + 1, below, -(-count // 40))
    marks = [("stop", share(row), float(row)) for row in stops]
    marks += [("peak", share(row), row) for row in view["peaks"]]
    marks.append(("selected", share(view["row"]), view["row"]))
    return profile_chart(function.summary, view["bank"], view["profile_before"], view["profile_after"], marks)
