"""What the benchmarks share: tables, and audits repeated over seeds."""

import math
import statistics
import time

import leakprint as lp

# Nothing was tuned on these. Whoever tunes on them should move on to others.
SEEDS = range(30_000, 30_011)


def table(title, method, head, rows):
    lines = [head, ["---"] * len(head), *rows]
    return f"### {title}\n\n{method}\n\n" + "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def audits(entry, seeds=SEEDS, **options):
    """One audit of a zoo entry for each seed, at 95% confidence unless `options` say otherwise."""
    options = entry.options | {"confidence": 0.95, "explain": False} | options
    return [
        evidence(entry.mechanism([seed, 1]), entry.task, entry.claim, rng=seed, **options) for seed in seeds
    ]


def evidence(*arguments, **options):
    """An audit's result. One that ends with no verdict has not refuted, and keeps its bound."""
    try:
        return lp.audit(*arguments, **options)
    except lp.AuditError as error:
        if error.result is None:
            raise
        return error.result


def median_calls(results):
    """The median calls to refute, which is infinite if most audits did not."""
    return statistics.median(result.calls if result.refuted else math.inf for result in results)


def show_calls(calls):
    return "not refuted" if calls == math.inf else f"{calls:,.0f}"


def median_bound(results):
    return statistics.median(result.lower_bound for result in results)


def share_refuted(results):
    return f"{sum(result.refuted for result in results)} of {len(results)}"


def cpu_seconds(job, repeats=3):
    """The least processor time that `job` takes."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        job()
        times.append(time.process_time() - start)
    return min(times)
