"""Analyse what a build has left. Each kernel gets its figures, and no account of them."""

from collections.abc import Iterable
from dataclasses import replace

from rematviz_engine.binary.metadata import BuiltKernel, Unread, is_for, settings_of
from rematviz_engine.errors import InputError, invalid_option
from rematviz_engine.explain.summary import Identity, summarize_built
from rematviz_engine.explain.text import listed
from rematviz_engine.names import demangled, short_title
from rematviz_engine.options.options import Options
from rematviz_engine.pipeline.analyze import Analysis
from rematviz_engine.pipeline.function import built_record, failed_record
from rematviz_engine.pipeline.upload import by_key, check_choices, empty_function

TO_LEARN_MORE = (
    "A finished build does not tell what fills these registers. To see that, give rematviz the "
    "kernel's source, its project's compile_commands.json, or its IR from clang -S -emit-llvm."
)
NO_KERNEL = "It holds no kernel for an AMD GPU."

_TAKEN = ("target", "function", "lds", "policy", "order")


def analyze_built(found: Iterable[BuiltKernel | Unread], options: Options, form: str) -> Analysis:
    policy = check_choices(options)
    untaken = replace(options, **{name: getattr(Options(), name) for name in _TAKEN})
    if untaken != Options():
        raise invalid_option(
            "This is built already. Only its target, a kernel and its LDS can be chosen."
        )
    everything = list(found)
    targets = list(
        dict.fromkeys(each.launch.target for each in everything if isinstance(each, BuiltKernel))
    )
    chosen = [each for each in everything if _is_chosen(each, options)]
    if not any(isinstance(each, BuiltKernel) for each in chosen):
        raise _nothing_chosen(chosen, targets, options)

    records = []
    sources = by_key([empty_function(each.name or "(a part of the file)") for each in chosen])
    for (key, source), kernel in zip(sources.items(), chosen, strict=True):
        identity = Identity(source.name, key)
        if isinstance(kernel, Unread):
            records.append(
                failed_record(identity, source, InputError(kernel.reason, "not-built"), policy)
            )
            continue
        if options.lds is not None:
            kernel = with_total_lds(kernel, options.lds)
        summary = summarize_built(
            identity, policy, kernel.built, settings_of(kernel.launch), TO_LEARN_MORE
        )
        records.append(built_record(source, summary, kernel.assembled))
    return Analysis(
        records, "", form, list(dict.fromkeys(each.partition(":")[0] for each in targets))
    )


def with_total_lds(kernel: BuiltKernel, total: int) -> BuiltKernel:
    static = kernel.launch.lds_bytes
    if total < static:
        raise invalid_option(
            f"It has {static:,} bytes of static LDS. Give the total, with what the launch adds."
        )
    return replace(kernel, launch=kernel.launch._replace(dynamic_lds_bytes=total - static))


def _is_chosen(kernel: BuiltKernel | Unread, options: Options) -> bool:
    if options.function and kernel.name:
        title = short_title(kernel.name, demangled(kernel.name))
        if options.function not in (kernel.name, title, title.partition("<")[0]):
            return False
    return isinstance(kernel, Unread) or is_for(kernel.launch.target, options.target)


def _nothing_chosen(
    chosen: list[BuiltKernel | Unread], targets: list[str], options: Options
) -> InputError:
    if unread := [each for each in chosen if isinstance(each, Unread)]:
        return InputError(unread[0].reason, "not-built")
    if not targets:
        return InputError(NO_KERNEL, "no-kernel")
    if not any(is_for(target, options.target) for target in targets):
        return invalid_option(f"It is built for {listed(targets)}, and not for {options.target}.")
    return invalid_option(f"The input has no function {(options.function or '')[:80]}.")
