"""What an audit costs beside its calls, in time and memory. Each case runs in a fresh process, on Linux."""

import json
import os
import re
import resource
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path
from time import process_time

import numpy as np
from common import SEEDS, cpu_seconds, table

import leakprint as lp
from leakprint.zoo.means import ANALYTIC, CLAIM, noisy_mean

CALL, SEED = 1e-3, SEEDS[0]
RNG = np.random.default_rng(1)
VISITS = lp.Table({"page": lp.Categories(17), "seconds": lp.Box(0, 45)})


def mean(rows, cut=1):
    return noisy_mean(ANALYTIC / cut, RNG, clip=False)(rows)


def centres(rows, cut=1):
    """Three cells by the first column. A replaced row moves their sums and counts by at most 2."""
    cells = (np.digitize(rows[:, 0], [-0.1, 0.1]) == np.arange(3)[:, None]) * 1.0
    sums, counts = (RNG.normal(part, 2 * ANALYTIC / cut) for part in (cells @ rows, cells.sum(axis=1)))
    return sums / np.maximum(counts, 1)[:, None]


def power_step(rows, cut=1):
    """One noisy step of the power method, from the diagonal."""
    vector = RNG.normal((rows @ np.full(rows.shape[1], rows.shape[1] ** -0.5)) @ rows, 2 * ANALYTIC / cut)
    return vector / np.linalg.norm(vector)


def answers(exact, cut=1):
    return exact + RNG.laplace(0, 1 / cut, len(exact))


def counts(stream, cut=1):
    return RNG.normal(stream, ANALYTIC / cut).cumsum(axis=0)


def scores(included, cut=1):
    return RNG.normal(included, ANALYTIC / cut)


def sampled(visits, cut=1):
    """200 rows, drawn from a noisy histogram of the pages."""
    weights = np.maximum(answers(np.bincount(visits["page"], minlength=17), cut), 1e-9)
    return {"page": RNG.choice(17, 200, p=weights / weights.sum()), "seconds": RNG.uniform(0, 45, 200)}


def totals(visits, cut=1):
    """The seconds on each page, with each visitor's share scaled down to 45 in all."""
    own = np.bincount(visits["visitor"], visits["seconds"])[visits["visitor"]]
    return answers(np.bincount(visits["page"], visits["seconds"] / np.maximum(own, 45), 17), cut)


# For each task: its correct mechanism, which `cut` makes faulty, and the task of a given shape.
TASKS = {
    "Mean": (mean, lambda rows, dim: lp.Mean(rows, lp.Ball(dim), "replace")),
    "OneCluster": (mean, lambda rows, dim: lp.OneCluster(rows, lp.Ball(dim), "replace")),
    "Clustering": (centres, lambda rows, dim: lp.Clustering(rows, lp.Ball(dim), "replace", k=3)),
    "TopVector": (power_step, lambda rows, dim: lp.TopVector(rows, lp.Ball(dim), "replace")),
    "Counter": (counts, lp.Counter),
    "Records": (totals, lambda rows: lp.Records(rows, VISITS, "add-remove", user="visitor")),
    "Queries": (answers, lp.Queries),
    "Stream": (counts, lambda steps, dim: lp.Stream(steps, lp.Ball(dim), "zero-out")),
    "Synthetic": (sampled, lambda rows: lp.Synthetic(rows, VISITS, "add-remove")),
    "Canaries": (scores, lp.Canaries),
}
SHAPES = {
    "Mean": [(23, 7), (90, 350), (300, 1050)],
    "OneCluster": [(40, 3), (450, 24), (4500, 24)],
    "Clustering": [(60, 2), (700, 12), (7000, 12)],
    "TopVector": [(35, 5), (350, 45), (1400, 112)],
    "Counter": [(45,), (1500,), (15_000,)],
    "Records": [(30,), (650,), (6500,)],
    "Queries": [(3,), (70,), (700,)],
    "Stream": [(12, 5), (40, 30), (130, 90)],
    "Synthetic": [(30,), (650,), (6500,)],
    "Canaries": [(60,), (600,), (6000,)],
}
LARGE = [
    ("Mean", (10_000, 1000)),
    ("Mean", (100, 100_000)),
    ("Clustering", (5000, 2000)),
    ("Counter", (2**20,)),
    ("Records", (100_000,)),
]


def spinning(rows):
    end = process_time() + CALL
    output = mean(rows)
    while process_time() < end:
        pass
    return output


def peak():
    """This process's most memory so far, in MB. Unlike `ru_maxrss`, it does not start from the parent's."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def measure(name, shape, cut=1, watch=False, **options):
    """Audit in this process. A call that takes under `CALL` is charged the rest, in place of waiting."""
    mechanism, task = TASKS[name]
    spent, charged, peaks = 0.0, 0.0, []

    def timed(data):
        nonlocal spent, charged
        start = process_time()
        output = mechanism(data, cut)
        took = process_time() - start
        spent, charged = spent + took, charged + max(took, CALL)
        return output

    audit, task, start = lp.audit, task(*shape), process_time()
    progress = (lambda calls, _: peaks.append((calls, peak()))) if watch else None
    try:
        result = audit(timed, task, CLAIM, rng=SEED, progress=progress, **options)
    except lp.AuditError as error:  # a short audit may have no verdict, and has cost as much
        if error.result is None or error.result.calls < options.get("max_calls", np.inf):
            raise
        result = error.result
    seconds = process_time() - start
    assert result.refuted == (cut > 1)
    return {"seconds": seconds, "ratio": 1 + (seconds - spent) / charged, "peak": peak(), "peaks": peaks}


@cache
def _bytecode():
    """A folder for compiled modules. An installed copy has them, so compiling is no part of the cost."""
    return tempfile.TemporaryDirectory()


def child(*arguments, folder=None):
    """What a fresh Python prints, and its processor time."""
    paths = filter(None, [str(Path(__file__).resolve().parent), os.environ.get("PYTHONPATH")])
    env = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    env |= {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": _bytecode().name}
    env["PYTHONPATH"] = os.pathsep.join(paths)
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    printed = subprocess.check_output([sys.executable, *arguments], env=env, cwd=folder, text=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return printed, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def fresh(name, shape, **options):
    _warm_up()
    code = f"import json, speed; print(json.dumps(speed.measure({name!r}, {shape}, **{options})))"
    return json.loads(child("-c", code)[0])


@cache
def _warm_up():
    child("-c", "import pytest, speed, scipy.fft; speed.measure('Mean', (5, 2), max_calls=300, inspect=True)")


def size(shape):
    return " x ".join(f"{side:,}" for side in shape)


def each_task():
    def cell(name, shape):
        cost = fresh(name, shape)
        return f"{size(shape)}: **{cost['ratio']:.2f}**, {cost['peak']:.0f} MB"

    rows = [[f"`{name}`", *(cell(name, shape) for shape in shapes)] for name, shapes in SHAPES.items()]
    method = (
        "One default audit (10,000 calls) of a correct mechanism. Each cell has the input's size, the "
        "audit's time over that of its calls, and peak memory. A call under 1 ms counts as 1 ms."
    )
    return table("Beside a mechanism of 1 ms", method, ["task", "small", "usual", "ten times that"], rows)


def bare_loop():
    entry = lp.zoo.get("gaussian-mean")
    mechanism, rows = entry.mechanism(1), RNG.normal(size=(100, 1000))
    bare = 10 * cpu_seconds(lambda: [mechanism(rows) for _ in range(1000)])
    audit = cpu_seconds(lambda: lp.audit(mechanism, entry.task, entry.claim, rng=0), repeats=1)
    method = "A default audit of the zoo's gaussian-mean (100 x 1,000), and as many calls on one input."
    row = [f"{bare:.1f}", f"{audit:.1f}", f"{audit / bare:.2f}"]
    return table("Beside a bare loop", method, ["loop, s", "audit, s", "ratio"], [row])


def large_inputs():
    rows = []
    for name, shape in LARGE:
        costs = fresh(name, shape, max_calls=50), fresh(name, shape, cut=1000)
        cells = [f"{cost[key]:,.{key == 'seconds':d}f}" for cost in costs for key in ("seconds", "peak")]
        rows.append([name, size(shape), *cells])
    method = (
        "50 calls to a correct mechanism, and the refutation of one with a thousandth of its noise, "
        "witness included. Times include the calls."
    )
    head = ["task", "input", "50 calls, s", "peak, MB", "explained, s", "peak, MB"]
    return table("Large inputs", method, head, rows)


def long_audits():
    marks, rows = (1000, 10_000, 100_000, 200_000, 300_000), []
    for name, shape in [("Mean", (20, 400)), ("Queries", (70,))]:
        peaks = fresh(name, shape, max_calls=marks[-1], watch=True)["peaks"]
        reached = [next(used for calls, used in peaks if calls >= mark) for mark in marks]
        rows.append([name, size(shape), *(f"{used:.0f}" for used in reached)])
    method = "Peak memory in MB as the calls to a correct mechanism go by."
    return table("Long audits", method, ["task", "input", *(f"{mark:,}" for mark in marks)], rows)


def interfaces():
    audit = "speed.spinning, lp.Mean(90, lp.Ball(350), 'replace'), speed.CLAIM, rng=0"
    imports = "import speed, leakprint as lp\n"
    task = "--rows 90 --dim 350 --ball 1 --neighbors replace --epsilon 1 --delta 1e-5 --seed 0"
    ways = {
        "library": ["-c", f"{imports}lp.audit({audit})"],
        "library, with `inspect=True`": ["-c", f"{imports}lp.audit({audit}, inspect=True)"],
        "command line": ["-m", "leakprint", "audit", "mean", "speed:spinning", *task.split()],
        "pytest": ["-m", "pytest", "test_it.py"],
    }
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "test_it.py").write_text(f"{imports}def test(): lp.testing.assert_not_refuted({audit})")
        _warm_up()
        times = {way: child(*arguments, folder=folder)[1] for way, arguments in ways.items()}
    rows = [[way, f"{took:.1f}", f"{took / (10_000 * CALL):.2f}"] for way, took in times.items()]
    method = (
        "The whole process, start-up included, for a default audit of a mean of 90 x 350 that really "
        "computes for 1 ms. Its calls take 10 s."
    )
    return table("Library, command line and pytest", method, ["through", "seconds", "ratio"], rows)


def start_up():
    ways = {
        "import numpy": ["-c", "import numpy"],
        "import leakprint": ["-c", "import leakprint"],
        "leakprint --help": ["-m", "leakprint", "--help"],
        "from leakprint import audit": ["-c", "from leakprint import audit"],
    }
    times = {way: min(child(*arguments)[1] for _ in range(5)) for way, arguments in ways.items()}
    rows = [
        [f"`{way}`", f"{1000 * took:.0f}", f"{took / times['import numpy']:.2f}"]
        for way, took in times.items()
    ]
    method = "The least processor time of five fresh processes, and its ratio to that of `import numpy`."
    return table("Start-up", method, ["command", "ms", "ratio"], rows)


def report():
    return "\n\n".join([each_task(), bare_loop(), interfaces(), large_inputs(), long_audits(), start_up()])
