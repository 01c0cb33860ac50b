"""Analyse a stored upload again. A setting that no longer fits is set aside, never dropped."""

import asyncio
from collections.abc import Collection
from dataclasses import asdict, replace
from typing import Any

from rematviz.compilers.toolchain import Toolchain
from rematviz.examples import EXAMPLES
from rematviz.ids import make_id
from rematviz.jobs.analyze import AnalysisJob
from rematviz.store.format import COMPILED_FORMS, Header
from rematviz.store.reader import StoredAnalysis
from rematviz.web.choices import check_fields
from rematviz.web.services import Services
from rematviz.web.submissions import example_request
from rematviz_engine import InputError, Options
from rematviz_engine.options.options import ABOUT, AUTO_POLICY, parse_target, register_names
from rematviz_engine.pipeline.upload import check_choices
from rematviz_engine.record.codec import to_json
from rematviz_engine.remat.stage_input import Switch, switches_needing
from rematviz_engine.target.processors import PROCESSORS

_OPPOSITES = {"enable": "disable", "disable": "enable", "force": "forbid", "forbid": "force"}
_SWITCH_LISTS = ("enable", "disable")

_VERBS = ("force", "forbid")
# What can wait beside the options.
_MODES = "target_modes"
_PICKS = "picked_registers"

Fields = dict[str, Any]


def inherited_choices(header: Header, replaced: Collection[str]) -> Fields:
    """With what was set aside, unless it is among the `replaced`."""
    chosen = asdict(header.options)
    for name, value in waiting_choices(header, ABOUT.keys() - replaced).items():
        chosen[name] = [*chosen[name], *value] if name in _SWITCH_LISTS else value
    return chosen


def waiting_choices(header: Header, names: Collection[str]) -> Fields:
    return {name: value for name, value in header.set_aside.items() if name in names}


def _with_its_modes(
    header: Header, options: Options, is_from_a_menu: bool
) -> tuple[Options, Fields]:
    """The menu has bare processors. A mode such as xnack- waits for the one that it was given for."""
    own = header.options.target or ""
    whole = own if ":" in own else header.set_aside.get(_MODES)
    if not whole or not options.target or (options.target != own and not is_from_a_menu):
        return options, {}
    if parse_target(whole).processor == parse_target(options.target).processor:
        return replace(options, target=whole), {}
    return options, {_MODES: whole}


def _with_its_picks(header: Header, options: Options, changes: Fields) -> tuple[Options, Fields]:
    """Another compile numbers its registers anew, so a forced or forbidden one waits for its own."""
    if header.form not in COMPILED_FORMS:
        return options, {}
    was, now = (_name_of_compile(header, each) for each in (header.options, options))
    waiting = header.set_aside.get(_PICKS)
    own = {verb: getattr(header.options, verb) for verb in _VERBS}
    if was != now and any(own.values()):
        waiting = {"compile": was, **own}
        options = _picking(options, changes)
    if waiting and waiting["compile"] == now:
        return _picking(options, waiting), {}
    return options, {_PICKS: waiting} if waiting else {}


def _name_of_compile(header: Header, options: Options) -> str:
    target = options.target or header.functions[0].target
    seen = replace(options.seen_by_compilers, target=target, order="auto", function=None)
    return make_id(to_json(seen))


def _picking(options: Options, picks: Fields) -> Options:
    force, forbid = (tuple(register_names(picks.get(verb) or ())) for verb in _VERBS)
    return replace(options, force=force, forbid=forbid)


def with_additions(chosen: Fields, changes: Fields) -> Fields:
    """A list in `changes` adds to the chosen one, and takes its items out of the opposite list."""
    chosen = dict(chosen)
    changes = dict(changes)
    for name, opposite in _OPPOSITES.items():
        if isinstance(added := changes.get(name), list):
            chosen[opposite] = [each for each in chosen[opposite] or () if each not in added]
            kept = [each for each in chosen[name] or () if each not in changes.get(opposite, ())]
            changes[name] = kept + added
    return chosen | changes


def _set_aside(header: Header, chosen: Fields, changes: Fields) -> tuple[Fields, Fields]:
    """What fits, and what does not. What was just asked for stays, to be refused if wrong."""
    misfits = _misfits_of_target(header, chosen)
    aside = {name: chosen[name] for name in misfits if name not in changes}
    fitting = chosen | {name: misfits[name] for name in aside}
    for name in _SWITCH_LISTS:
        if isinstance(chosen[name], list | tuple):
            inherited = (
                switch
                for switch in chosen[name]
                if switch in list(Switch) and not _is_asked(switch, changes)
            )
            if refused := sorted(
                {switch for switch in inherited if not _takes(chosen, name, switch)}
            ):
                aside[name] = refused
                fitting[name] = [switch for switch in chosen[name] if switch not in refused]
    return fitting, aside


def _is_asked(switch: str, changes: Fields) -> bool:
    return any(
        isinstance(changes.get(name), list) and switch in changes[name] for name in _SWITCH_LISTS
    )


def _misfits_of_target(header: Header, chosen: Fields) -> Fields:
    """Each with the part of it that fits."""
    try:
        processor = PROCESSORS[
            parse_target(str(chosen["target"] or header.functions[0].target)).processor
        ]
    except InputError:
        return {}
    lacking = {f"+wavefrontsize{size}" for size in (32, 64) if size not in processor.wave_sizes}
    features = str(chosen["features"] or "").split(",")
    fitting = [each for each in features if f"+{each.strip().lstrip('+')}" not in lacking]
    misfits: Fields = {"features": ",".join(fitting) or None} if fitting != features else {}
    if chosen["wave_size"] not in (None, *processor.wave_sizes):
        misfits["wave_size"] = None
    for name, most in (("goal", processor.max_waves), ("lds", processor.lds_per_work_group)):
        if isinstance(chosen[name], int) and chosen[name] > most:
            misfits[name] = None
    return misfits


def _takes(chosen: Fields, name: str, switch: str) -> bool:
    """A switch that is turned off can take with it those that need it."""
    along = tuple(each for each in chosen[name] if each in switches_needing(switch))
    asked: Fields = {name: along if name == "disable" else (switch,)}
    try:
        check_choices(Options(policy=str(chosen["policy"] or AUTO_POLICY), **asked))
    except InputError:
        return False
    return True


async def rerun_request(
    analysis: StoredAnalysis,
    chosen: Fields,
    changes: Fields,
    services: Services,
    *,
    is_from_a_menu: bool = False,
) -> AnalysisJob:
    """`chosen` includes the `changes`."""
    header = analysis.header
    chosen, set_aside = _set_aside(header, chosen, changes)
    # `rematviz analyze --open` may have stored flags that no form can give.
    own_flags = (
        [*header.options.clang_flags, *header.options.llc_flags] if services.is_owner else []
    )
    options, modes = _with_its_modes(header, check_fields(chosen, own_flags), is_from_a_menu)
    options, picks = _with_its_picks(header, options, changes)
    set_aside |= modes | picks

    def load() -> AnalysisJob:
        asked = replace(AnalysisJob.of_stored(analysis), options=options, set_aside=set_aside)
        recording = _recording_for(asked) if header.is_recorded else None
        return replace(asked, toolchain=recording or services.toolchain_for(options))

    return await asyncio.to_thread(load)


def _recording_for(asked: AnalysisJob) -> Toolchain | None:
    """An example's, as long as only such settings have changed as no compiler sees."""
    for recorded in (
        example_request(name) for name, example in EXAMPLES.items() if example.is_source
    ):
        # A recording has the runs of both orders.
        ours, theirs = (
            replace(job.options, order="auto").seen_by_compilers for job in (asked, recorded)
        )
        if (asked.source, asked.folders, ours) == (recorded.source, recorded.folders, theirs):
            return recorded.toolchain
    return None
