"""What `best` and its nearest rivals reach on each kernel, and the engine's CPU time for it."""

import gc
import time
from collections.abc import Iterator

from rematviz_engine import Options, analyze
from rematviz_engine.record.schema import FunctionSummary
from rematviz_engine.remat.policy_table import NEWEST
from tools.benchmark.measuring import CORPUS, kernel


def _standing(waves: int | None, excess: int) -> str:
    return f"{waves} +{excess}" if excess else str(waves)


def _result(summary: FunctionSummary) -> str:
    standing = _standing(summary.occupancy.after, summary.spill_excess[1])
    is_broken = any(finding.severity == "error" for finding in summary.findings)
    return f"{standing} (broken)" if is_broken else standing


def policy_rows() -> Iterator[list[str]]:
    """The heading first."""
    policies = [NEWEST.name, "proposed", "best"]  # The older ones count pressure in another way.
    yield ["Kernel", "Before", *policies, "Newest's time", "best's time"]
    gc.disable()  # as in a worker
    for name in CORPUS:
        source, results, times = kernel(name).decode(), [], {}
        for policy in policies:
            gc.collect()
            start = time.process_time()
            summary = analyze(source, Options(policy=policy)).records[0].summary
            times[policy] = f"{time.process_time() - start:.2f} s"
            results.append(_result(summary))
        before = _standing(summary.occupancy.before, summary.spill_excess[0])
        yield [name, before, *results, times[NEWEST.name], times["best"]]
    gc.enable()
