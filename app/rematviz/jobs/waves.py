"""What a job for more waves computes: each plan worth choosing, with its files and its steps."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from rematviz.compilers.objects import Binutils
from rematviz.ids import make_id
from rematviz.inputs.optimizing import binutils_for, optimize_input
from rematviz.jobs.request import WavesRequest
from rematviz.jobs.work import JobLimits, Output, pack_source, parts_of, unpack_request
from rematviz.products import Form, make_product
from rematviz.store.format import Parts, PlanOrigin, compress, pack
from rematviz.store.waves import OWN_BUILD, StoredBuild, StoredWaves, file_part, waves_part
from rematviz_engine import InputError
from rematviz_engine.facade.optimizing import Combination, Optimization
from rematviz_engine.facade.running import Progress

_OWN_FORMS = (Form.ASSEMBLY, Form.CODE_OBJECT)
_PLAN_FORMS = (*_OWN_FORMS, Form.MIR)
_SIDE_BY_SIDE = 2
_UNSOUND = "The compiler's own build has a finding."


def waves_output(request: WavesRequest, limits: JobLimits, progress: Progress) -> Output:
    upload = request.upload
    given, run = unpack_request(upload, limits, progress)
    optimization = optimize_input(given, run)
    plans = list(optimization.finished_plans(request.identity))
    if stopped := optimization.limit_reached:  # A stored result would outlast the cause.
        raise InputError(f"The compiler could not finish a plan: {stopped}.", "limit")

    progress("assembling and linking")
    parts: Parts = {}
    store = partial(_store_files, parts, request, optimization, binutils_for(optimization, upload.toolchain))
    with ThreadPoolExecutor(_SIDE_BY_SIDE) as pool:
        builds = list(pool.map(store, map(str, range(len(plans))), (plan.combination for plan in plans)))
    own: StoredBuild = {"analysis": None, "files": [], "withheld": {form.value: _UNSOUND for form in _OWN_FORMS}}
    if optimization.is_own_build_sound:
        own = store(OWN_BUILD, optimization.compilers_own)

    source = pack_source(given)
    analyses = {}
    for place, (plan, build) in enumerate(zip(plans, builds, strict=True)):
        build["analysis"] = plan_id = make_id(request.id.encode(), optimization.assembly(plan.combination).encode())
        origin: PlanOrigin = {
            "analysis": request.analysis_id,
            "place": place,
            "added_work_percent": plan.option["added_work_percent"],
        }
        analyses[plan_id] = parts_of(replace(plan.steps, form=request.form), upload, source, None, plan_of=origin)
    waves: StoredWaves = {
        "trade": {**optimization.trade(request.identity.name), "options": [plan.option for plan in plans]},
        "notes": optimization.notes,
        "is_runnable": not optimization.why_not_runnable,
        "toolchain": upload.toolchain.identity,
        "is_held_against_own": True,
        "own": own,
        "plans": builds,
    }
    return Output({**parts, waves_part(request.function_number): pack(waves)}, analyses)


def _store_files(
    parts: Parts, request: WavesRequest, optimization: Optimization, tools: Binutils, name: str, build: Combination
) -> StoredBuild:
    stored: StoredBuild = {"analysis": None, "files": [], "withheld": {}}
    for form in _OWN_FORMS if name == OWN_BUILD else _PLAN_FORMS:
        try:
            content = make_product(form, optimization, build, tools)
        except InputError as error:
            stored["withheld"][form.value] = error.message
        else:
            parts[file_part(request.function_number, name, form)] = compress(content)
            stored["files"].append(form.value)
    return stored
