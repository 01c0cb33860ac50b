"""Where a listing's rows lie in the whole: pressure as one path, with ticks that are links."""

from dataclasses import dataclass
from math import ceil

from rematviz.store.reader import StoredFunction
from rematviz.views.charts import Bar, Chart, profile_chart
from rematviz.views.listing import Listing, ListingRow
from rematviz.views.region import RegionView
from rematviz_engine.record.schema import bucket_maxima

WIDTH = 36
HEIGHT = 560

_BUCKETS = 140
_SLICES = 28
_TICK_HEIGHT = 3
_MOST_STOPS = 40
_STOP_REACH = 16  # to each side


@dataclass(frozen=True, slots=True)
class Tick:
    kind: str
    y: float
    row: int
    region: int | None

    @property
    def path(self) -> str:
        page = "/source" if self.region is None else f"/regions/{self.region}"
        return f"{page}?row={self.row}"


@dataclass(frozen=True, slots=True)
class FunctionMap:
    path: str
    ticks: list[Tick]


@dataclass(frozen=True, slots=True)
class Stop:
    """A stretch of a region's profile that selects a row when clicked."""

    row: str
    area: Bar


@dataclass(frozen=True, slots=True)
class Peak:
    row: str
    path: str


@dataclass(frozen=True, slots=True)
class RegionMap:
    chart: Chart
    stops: list[Stop]
    peaks: list[Peak]
    cursor: str  # the path at the selected row


def _outline(function: StoredFunction) -> str:
    """From the regions' stored profiles, so that no row is read."""
    total = len(function.record.rows)
    heights = [0] * _BUCKETS
    for region in function.indexes.regions:
        above, below = region.rows
        buckets = range(above * _BUCKETS // total, ceil(below * _BUCKETS / total))
        profile = bucket_maxima(region.profile, len(buckets))
        for at, bucket in enumerate(buckets):
            heights[bucket] = max(heights[bucket], profile[at * len(profile) // len(buckets)])
    most = max(*heights, 1)
    steps = (f"H{round(WIDTH * height / most)}v{HEIGHT // _BUCKETS}" for height in heights)
    return f"M0 0{''.join(steps)}H0"


def _tick_kind(row: ListingRow) -> str | None:
    if row.change:
        return row.change
    if row.is_peak:
        return "peak"
    return "evidence" if row.is_evidence else None


def function_map(function: StoredFunction, listing: Listing) -> FunctionMap:
    if not function.indexes.map_outline:
        function.indexes.map_outline = _outline(function)
    # At most one in each slice, so that they can be told apart and clicked.
    ticks: dict[int, Tick] = {}
    for row in listing.rows:
        if kind := _tick_kind(row):
            share = row.row / listing.total_rows
            y = round(share * (HEIGHT - _TICK_HEIGHT), 1)
            ticks.setdefault(int(share * _SLICES), Tick(kind, y, int(row.row), row.region))
    return FunctionMap(function.indexes.map_outline, list(ticks.values()))


def region_map(function: StoredFunction, view: RegionView) -> RegionMap:
    chart = profile_chart(function.summary, view.bank, view.profile_before, view.profile_after)
    above, below = view.region.rows
    count = below - above - 1

    def x(row: float) -> float:
        share = (row - above - 0.5) / count
        return chart.x(min(max(share, 0), 1))

    def stop(row: int) -> Stop:
        area = Bar(x(row) - _STOP_REACH, chart.top, 2 * _STOP_REACH + 1, chart.bottom - chart.top)
        return Stop(str(row), area)

    def peak(row: float) -> Peak:
        return Peak(f"{row:.15g}", f"M{x(row)} {chart.bottom + 2}l6 11h-12z")

    return RegionMap(
        chart,
        stops=[stop(row) for row in range(above + 1, below, ceil(count / _MOST_STOPS))],
        peaks=[peak(row) for row in view.peaks],
        cursor=f"M{x(view.row)} {chart.top}V{chart.bottom}",
    )
