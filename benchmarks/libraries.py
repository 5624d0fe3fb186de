"""Real libraries: old releases with a published fault beside their fixed ones, and the noise of current ones.

With the name of a library as its argument, this script audits the installed release and prints JSON.
"""

import json
import math
import runpy
import statistics
import subprocess
import sys
from pathlib import Path

from common import SEEDS, table

import leakprint as lp

ROOT = Path(__file__).parent.parent
CALLS, FEW_SEEDS = 20_000, SEEDS[:3]
HEAD = ["library", "refuted", "calls", "bound"]
METHOD = f"Medians of {len(FEW_SEEDS)} audits at the default confidence, with no pair of inputs given."


def opendp_bits():
    import opendp.prelude as dp

    dp.enable_features("contrib")
    space = dp.bitvector_domain(max_weight=1), dp.discrete_distance()
    respond = dp.m.make_randomized_response_bitvec(*space, f=2 / (1 + math.exp(0.5)))

    def mechanism(rows):
        released = respond(bytes([1 << int(rows[0])]))[0]
        return [released >> bit & 1 for bit in range(8)]

    return mechanism, lp.Records(1, lp.Categories(8), "replace"), lp.DP(respond.map(1))


def pure_ldp_unary():
    from pure_ldp.frequency_oracles.unary_encoding import UEClient

    client = UEClient(0.25, 2)
    task = lp.Records(1, lp.Categories([1, 2]), "replace")
    return lambda rows: client.privatise(int(rows[0])), task, lp.DP(0.25)


# For each library: its audit, the fault, the faulty and the fixed release, and its undeclared imports.
RELEASES = {
    "opendp": (opendp_bits, "a bit that is never flipped (opendp pull 2708)", "0.14.2", "0.16.0", []),
    "pure-ldp": (
        pure_ldp_unary,
        "the true bit is set too often (arXiv 2309.01597)",
        "1.1.2",
        "1.2.0",
        ["scikit-learn", "statsmodels"],
    ),
}


def measure(mechanism, task, claim, **options):
    """How many audits refuted the claim, their median calls, and their median bound."""
    results = [lp.audit(mechanism, task, claim, explain=False, rng=seed, **options) for seed in FEW_SEEDS]
    medians = (statistics.median(getattr(r, name) for r in results) for name in ("calls", "lower_bound"))
    return [sum(result.refuted for result in results), *medians]


def row(name, figures):
    refuted, calls, bound = figures
    return [name, f"{refuted} of {len(FEW_SEEDS)}", f"{calls:,}", f"{bound:.2f}"]


def old_releases():
    for name, (_, fault, faulty, fixed, extras) in RELEASES.items():
        for version in (faulty, fixed):
            packages = [f"--with={package}" for package in (f"{name}=={version}", *extras)]
            environment = [
                "--isolated",
                "--no-project",
                f"--python={sys.executable}",
                f"--with-editable={ROOT}",
            ]
            command = ["uv", "run", "--quiet", *environment, *packages, "python", __file__, name]
            figures = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
            yield row(f"{name} {version}: {fault if version == faulty else 'fixed'}", figures)


def current_releases():
    queries, floats = (runpy.run_path(ROOT / f"tests/libraries/test_{n}.py") for n in ("queries", "floats"))
    for name, (build, task, calls, _) in queries["TIGHT"].items():
        yield row(name, measure(build(), task, lp.DP(1), max_calls=calls))
    for name, case in floats["SAFE"].items():
        yield row(f"{name}, floats", measure(*case, lp.DP(1), max_calls=CALLS, floats=True))
    for name, case in floats["TEXTBOOK"].items():
        yield row(f"{name}, floats", measure(*case, floats=True))


def old():
    method = f"{METHOD} Each release is installed in a temporary environment, and gets the default calls."
    return table("Old releases and their fixes", method, HEAD, list(old_releases()))


def current():
    method = f"{METHOD} The claims are epsilon 1; the calls and versions are those of tests/libraries."
    return table("Noise in current releases", method, HEAD, list(current_releases()))


def report():
    return f"{old()}\n\n{current()}"


if __name__ == "__main__":
    print(json.dumps(measure(*RELEASES[sys.argv[1]][0]())))
