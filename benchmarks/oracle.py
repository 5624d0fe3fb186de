"""Calls to refute, beside an oracle and beside one attack that is handed the right pair and score."""

import math
import statistics
from typing import NamedTuple

import numpy as np
from common import median_calls, show_calls, table
from scipy.optimize import minimize
from scipy.special import expit, ndtr

import leakprint as lp
from leakprint.claims import gaussian_delta, group_delta
from leakprint.engine.guess_arm import GuessArm
from leakprint.referee.game import Referee
from leakprint.referee.payoffs import MAX_LOSS, soft_cap
from leakprint.referee.secret import master_key
from leakprint.scoring.decoder import Decoder
from leakprint.scoring.outputs import Outputs

SEEDS, CONFIDENCE = range(20_000, 20_031), 0.999
APPROXIMATE = lp.DP(1, 1e-5)
SIGMA = APPROXIMATE.gaussian_sigma
# Noise multipliers that give epsilon 1, 4 and 8 at this rate and number of steps.
RATE, STEPS, CANARIES, MULTIPLIERS = 0.05, 200, 5000, {1: 2.841, 4: 1.094, 8: 0.787}


class Fault(NamedTuple):
    """Each of `rows` rows moves its own number by `shift` times the scale of the `noise`."""

    claim: lp.DP | lp.GDP
    noise: str
    shift: float
    rows: int
    task: object
    mechanism: object

    def scores(self, group):
        return lambda bits, rng: group * bits + getattr(rng, self.noise)(0, 1 / self.shift, bits.shape)


def _scalar(epsilon):
    noisy = lambda rng: lambda x: x + rng.laplace(0, 1 / epsilon)  # noqa: E731
    return Fault(lp.DP(1), "laplace", epsilon, 1, lp.Queries(), noisy)


def _mean(factor):
    noisy = lambda rng: lambda x: x.mean(axis=0) + rng.normal(0, 0.02 * SIGMA / factor, 100)  # noqa: E731
    return Fault(APPROXIMATE, "normal", factor / SIGMA, 100, lp.Mean(100, lp.Ball(100), "replace"), noisy)


def _clipped_sum(rng):
    return lambda x: (1 / np.maximum(np.linalg.norm(x, axis=1), 1)) @ x + rng.normal(0, 1 / 1.05, 256)


FAULTS = {
    "one number, Laplace, noise /1.25, DP(1)": _scalar(1.25),
    "one number, no noise, DP(1)": _scalar(math.inf),
    "100 rows by 100, Gaussian /2, DP(1, 1e-5)": _mean(2),
    "the same, /1.5": _mean(1.5),
    "a clipped sum of 256 rows by 256, /1.05, GDP(1)": Fault(
        lp.GDP(1),
        "normal",
        1.05,
        256,
        lp.Records(256, lp.Ball(256, enforced=True), "add-remove"),
        _clipped_sum,
    ),
}


def log_odds(noise, shift):
    """The sizes that the best guess's log-odds take, and their chances."""
    if noise == "normal":
        edges = np.linspace(0, shift * (shift / 2 + 7), 400)
        mass = np.diff(ndtr(edges / shift - shift / 2) + ndtr(edges / shift + shift / 2))
        return (edges[1:] + edges[:-1]) / 2, mass
    edges = np.linspace(0, min(shift, 30), 400)
    mass = np.diff(np.exp((edges - shift) / 2) - np.exp((-edges - shift) / 2)) / 2
    return np.append((edges[1:] + edges[:-1]) / 2, edges[-1]), np.append(mass, 1 - mass.sum())


def best_growth(fault, group):
    """The largest mean log e-value of a call, over the limit, the cap and the point of the claim's curve."""
    claim, slots = fault.claim, fault.rows // group
    odds, mass = log_odds(fault.noise, group * fault.shift)
    right, wrong = mass * expit(odds), mass * expit(-odds)
    nodes, weights = np.polynomial.hermite_e.hermegauss(21)

    def growth(epsilon, log_limit, log_cap):
        if claim.is_curve:
            delta = gaussian_delta(group * claim.mu, epsilon)
        else:
            epsilon, delta = group * claim.epsilon, group_delta(claim.epsilon, claim.delta, group)
        most = min(math.exp(log_limit), MAX_LOSS * math.exp(-epsilon))
        stakes = np.clip(expit(odds) * math.exp(-epsilon) - expit(-odds), 0, most)
        up, down = np.log1p(stakes), np.log1p(-stakes * math.exp(epsilon))
        mean, slack = up @ right + down @ wrong, slots * delta * stakes.max()
        if slots == 1:
            return mean - math.log1p(slack)
        products = slots * mean + nodes * math.sqrt(slots * (up**2 @ right + down**2 @ wrong - mean**2))
        return soft_cap(products, log_cap) @ weights / weights.sum() - math.log1p(slack * math.exp(log_cap))

    starts = [(1, -4, 0.2), (1, -1.5 - group, 1)]
    fits = (minimize(lambda x: -growth(abs(x[0]), x[1], abs(x[2])), x, method="Nelder-Mead") for x in starts)
    return max(-fit.fun for fit in fits)


def oracle(fault):
    """Its calls, and the rows in each of its slots."""
    growth, group = max((best_growth(fault, group), group) for group in range(1, min(fault.rows, 6) + 1))
    return -math.log1p(-CONFIDENCE) / growth, group


class Given(Decoder):
    heads = ("the output",)

    def score(self, outputs):
        return np.array(list(outputs))[None]


def lone_attack(claim, scores, slots, calls, seed, group=1, confidence=CONFIDENCE, noiseless=False, **plan):
    """Yields the calls made and the referee after each round, with all calls spent on one attack."""
    rows = slots * group
    space = lp.Records(rows + 1, lp.Box(0, 1), "zero-out").space
    referee, rng = Referee(space, claim, confidence, master_key(seed)), np.random.default_rng([seed, 1])
    layout = lp.Layout(
        np.arange(2),
        np.zeros(rows + 1, int),
        np.arange(rows + 1) < rows,
        np.append(np.arange(rows) // group, -1),
    )
    attack = type("Given", (lp.Attack,), {"plant": None})()
    arm = GuessArm(attack, lp.Plan(layout, [], **plan), referee, [Given()])
    arm.noiseless = noiseless
    while arm.calls < calls:
        size = min(max(4 if slots == 1 else 1, arm.calls // 16), calls - arm.calls)
        arm.settle(referee, Outputs(list(scores(arm.open(referee, size).bits, rng))))
        yield arm.calls, referee


def lone_calls(fault, group, seed):
    rounds = lone_attack(
        fault.claim,
        fault.scores(group),
        fault.rows // group,
        20_000,
        seed,
        group,
        noiseless=fault.shift == math.inf,
    )
    return next((calls for calls, referee in rounds if referee.ledger.refuted), math.inf)


def lone_bound(calls, seed):
    """On Laplace noise with epsilon 2, at 95%."""
    *_, (_, referee) = lone_attack(lp.DP(2), _scalar(2).scores(1), 1, calls, seed, confidence=0.95)
    return referee.ledger.lower_bound


def dpsgd_scores(multiplier):
    """Each canary's log-likelihood ratio over a run in which it moves a weight of its own."""

    def scores(bits, rng):
        shape = (STEPS, *bits.shape)
        seen = (bits & (rng.random(shape, np.float32) < RATE)) + multiplier * rng.standard_normal(
            shape, np.float32
        )
        return np.log1p(RATE * np.expm1((seen - 0.5) / multiplier**2)).sum(axis=0, dtype=float)

    return scores


def runs(multiplier, count, seed, shortfall=1):
    """The verdict and the bound on epsilon after each run of DP-SGD, at 95%."""
    claim, scores = lp.DPSGD(RATE, multiplier, STEPS), dpsgd_scores(multiplier / shortfall)
    rounds = lone_attack(claim, scores, CANARIES, count, seed, confidence=0.95, one_run=True)
    return [(referee.ledger.refuted, referee.epsilon_bound) for _, referee in rounds]


def training():
    """Rows of the claimed epsilon, and of the epsilon that one run and ten runs certify."""
    for epsilon, multiplier in MULTIPLIERS.items():
        bounds = np.median([[bound for _, bound in runs(multiplier, 10, seed)] for seed in SEEDS], axis=0)
        yield [epsilon, f"{bounds[0]:.2f}", f"{bounds[-1]:.2f}"]


def audited(fault, seed):
    mechanism = fault.mechanism(np.random.default_rng([seed, 1]))
    return lp.audit(mechanism, fault.task, fault.claim, max_calls=50_000, rng=seed, explain=False)


def default_audits():
    rows = []
    for name, fault in FAULTS.items():
        whole = median_calls(audited(fault, seed) for seed in SEEDS)
        rows.append([name, f"{oracle(fault)[0]:,.0f}", show_calls(whole)])
    method = (
        f"Calls to refute at 99.9%; an audit's are the median of {len(SEEDS)} seeds. The oracle knows the "
        "worst pair, the best score and the best stakes, and needs ln(1000) over its expected log growth."
    )
    return table("Small and gross faults", method, ["fault", "oracle", "default audit"], rows)


def lone_attacks():
    rows = []
    for name, fault in FAULTS.items():
        group = oracle(fault)[1]
        rows.append([name, show_calls(statistics.median(lone_calls(fault, group, seed) for seed in SEEDS))])
    early, late = (statistics.median(lone_bound(count, seed) for seed in SEEDS) for count in (1000, 10_000))
    method = (
        "One attack that is given the pair and the score, and learns the odds. On Laplace noise with epsilon "
        f"2 its bound at 95% is {early:.2f} after 1,000 calls and {late:.2f} after 10,000."
    )
    return table("A lone attack", method, ["fault", "calls at 99.9%"], rows)


def simulated_runs():
    caught = sum(runs(MULTIPLIERS[8], 1, seed, shortfall=4)[0][0] for seed in SEEDS)
    method = (
        f"Epsilon certified at 95% and delta 1e-5, from simulated scores of {CANARIES:,} canaries. With a "
        f"quarter of the noise at epsilon 8, one run refutes `DPSGD` on {caught} of {len(SEEDS)} seeds."
    )
    return table("Runs of DP-SGD", method, ["claimed epsilon", "one run", "ten runs"], list(training()))


def report():
    return "\n\n".join([default_audits(), lone_attacks(), simulated_runs()])
