"""The charts of a result's report."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from leakprint.claims.tradeoff import most_likely
from leakprint.outcome import Outcome, Scores
from leakprint.report.plot import Line, Reference, chart
from leakprint.report.sections import Figure
from leakprint.text import round_down

# Narrow enough to be read on a phone, and to stand three abreast on a desk.
_chart = partial(chart, width=400, height=210)
_BARS = 24
# This share of the scores at each end falls in the end bars, so that outliers do not squeeze the rest.
_TAIL = 0.002


def figures(result: Outcome) -> Iterator[Figure]:
    """Those of the charts that the result has data for."""
    if result.calls > 1:
        yield _bound(result)
    if result.scores is not None and min(sum(result.scores.zeros), sum(result.scores.ones)) > 0:
        yield _distributions(result.scores)
        yield _trade_off(result, result.scores)


def _bound(result: Outcome) -> Figure:
    calls, bounds = zip(*result.history, (result.calls, result.lower_bound), strict=True)
    claim, ceiling = result.claim, round_down(result.ceiling)
    svg = _chart(
        [Line("certified lower bound", calls, bounds, steps=True)],
        title="The bound, call by call",
        x_label="calls",
        y_label=claim.parameter,
        references=[
            Reference(f"claim: {claim.level:g}", y=claim.level),
            Reference(f"ceiling: {ceiling:g}", y=ceiling, far=True),
        ],
    )
    return Figure(
        svg, "The ceiling is the bound that these calls would have given, had every guess been right."
    )


def _distributions(scores: Scores) -> Figure:
    edges, counts = np.array(scores.edges), np.array([scores.zeros, scores.ones])
    below = counts.cumsum(axis=1)[:, :-1] / counts.sum(axis=1, keepdims=True)
    first = (below.max(axis=0) < _TAIL).sum() % len(edges)
    last = -1 - (below.min(axis=0) > 1 - _TAIL)[1:].sum()
    ends = edges[[first, last]]
    # Stand-ins for missing scores lie at 1e150, and would leave no room for the rest.
    usable = edges[np.abs(edges) < 1e100]
    low, high = np.sort(ends.clip(usable.min(), usable.max())) if len(usable) else (0.0, 0.0)
    margin = (high - low) / (_BARS - 3) * 1.5 or 1.0  # a bar and a half on each side
    grid = np.linspace(low - margin, high + margin, _BARS + 1)
    lines = []
    for bit, shares in enumerate(below):
        bars = np.diff([0, *np.interp(grid[1:-1], edges, shares, 0, 1), 1])
        lines.append(Line(f"secret bit {bit}", grid.tolist(), [*bars, bars[-1]], steps=True))
    svg = _chart(lines, title="The attack's scores", x_label="score", y_label="share of guesses")
    return Figure(
        svg,
        "The best attack's scores, by the secret bit that it guessed at. The further apart, the more leaks.",
    )


def _trade_off(result: Outcome, scores: Scores) -> Figure:
    shares = np.array([scores.zeros, scores.ones]) / [[sum(scores.zeros)], [sum(scores.ones)]]
    # Only thresholds on the score or on its distance from the middle are tried: a freer choice would flatter.
    middles = shares.mean(axis=0).cumsum() - shares.mean(axis=0) / 2
    orders = [
        np.argsort(sign * key, kind="stable") for key in (middles, np.abs(middles - 0.5)) for sign in (1, -1)
    ]
    curves = [np.pad(shares[:, order].cumsum(axis=1), ((0, 0), (1, 0))) for order in orders]
    # The curve with the most area under it.
    wrong, right = max(curves, key=lambda curve: float(np.diff(curve[0]) @ (curve[1, 1:] + curve[1, :-1])))
    grid = np.sin(np.linspace(0, np.pi / 2, 120)) ** 2  # dense at the ends, where the limit is steep
    lines = [
        Line("measured", wrong.tolist(), right.tolist()),
        Line(
            "the claim's limit",
            grid.tolist(),
            most_likely(result.claim, grid, scores.steps).tolist(),
            dashed=True,
        ),
    ]
    svg = _chart(
        lines,
        title="The trade-off in guessing a bit",
        x_label="false positive rate",
        y_label="true positive rate",
    )
    apart = "neighbours" if scores.steps == 1 else f"inputs {scores.steps:,} neighbour steps apart"
    count = round(sum(scores.zeros) + sum(scores.ones))
    return Figure(
        svg,
        f"For {apart}, estimated from about {count:,} scores. "
        "A true claim keeps the curve under its limit, but for chance.",
    )
