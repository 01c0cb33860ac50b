"""Draw the landing page's maps, so that it opens without analysing anything.

    python -m tools.draw_examples

A test fails while they are out of date.
"""

from collections.abc import Iterator

from rematviz.examples import EXAMPLES, HERO
from rematviz.inputs.run import Run, analyze_input
from rematviz.jobs.analyze import pack_source
from rematviz.jobs.job import JobLimits
from rematviz.render.templates import STATIC, environment
from rematviz.store.reader import StoredFunction, read_unsaved
from rematviz.views.live_map import LiveMap, MapQuery
from rematviz.views.map_drawing import Size, draw
from rematviz.views.map_page import before_and_after, opening_colour
from rematviz.web.submissions import example_request

FOLDER = STATIC.parent / "templates" / "examples"

_CARD = Size(240, 112, 0)
_HERO = Size(1310, 250, 90)
_CARD_MARKUP = """{% import "_map.html" as map %}
<svg class="map" width="100%" height="92" aria-hidden="true">{{ map.plot(drawing, is_bare=True) }}</svg>"""
_HERO_MARKUP = """{% import "_map.html" as map %}
{{ map.pair(maps, None) }}{{ map.legend(maps|map(attribute="drawing")|list) }}"""


def _analysed(name: str) -> StoredFunction:
    job = example_request(name)
    given = job.read(JobLimits())
    analysis = analyze_input(given, Run(options=job.options, toolchain=job.toolchain))
    stored = read_unsaved(job.id, job.parts_of(analysis, pack_source(given), None))
    return StoredFunction(stored, stored.header.functions[0].key)


def drawings() -> Iterator[tuple[str, str]]:
    """Each file's name, and its markup."""
    for name in EXAMPLES:
        function = _analysed(name)
        drawing = draw(LiveMap(function, MapQuery(colour=opening_colour(function))), _CARD)
        yield f"{name}.html", environment.from_string(_CARD_MARKUP).render(drawing=drawing)
        if name == HERO:
            maps = before_and_after(function, MapQuery(), None, _HERO)
            yield "hero.html", environment.from_string(_HERO_MARKUP).render(maps=maps)


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for file, markup in drawings():
        (FOLDER / file).write_text(markup, encoding="utf-8")
