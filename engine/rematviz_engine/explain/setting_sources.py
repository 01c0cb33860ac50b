"""Where each of a function's settings came from."""

from rematviz_engine.record.schema import Setting
from rematviz_engine.setup.function_settings import Settings, Source, Sourced
from rematviz_engine.target.limits import WAVES_PER_EU, WORK_GROUP_SIZE

ASSUMED = "assumed"  # Programs tell this value of `source` from the others, so it is never reworded.

IGNORED = "LLVM ignores the request"

_SOURCES = {
    Source.CHOSEN: "chosen",
    Source.ASSUMED: ASSUMED,
    Source.IR: "the IR",
    Source.TARGET_CPU: "the IR's target-cpu",
    Source.TARGET_FEATURES: "the IR's target-features",
    Source.TRIPLE: "the triple",
    Source.RUN_LINE: "RUN line",
    Source.COMMAND_IN_TEXT: "llc command in the text",
    Source.FUNCTION_INFO: "machineFunctionInfo",
    Source.PROCESSOR: "the processor's default",
    Source.WORK_GROUP_ATTRIBUTE: WORK_GROUP_SIZE,
    Source.WAVES_ATTRIBUTE: WAVES_PER_EU,
    Source.WORK_GROUP_SIZE: "the work-group size and LDS",
    Source.LOG: "the log's SGPR target",
    Source.TRITON: "Triton's metadata",
    Source.BUILD: "the build's own command",
}


def describe_settings(settings: Settings) -> list[Setting]:
    return [
        Setting(name=name.value, value=setting.value, source=_source(setting))
        for name, setting in settings.sources.items()
    ]


def _source(setting: Sourced) -> str:
    source = _SOURCES[setting.source]
    if setting.ignored_request is None:
        return source
    return f"{source}; {IGNORED} for {setting.ignored_request}, which does not fit"
