"""The one table of scenes from which every task's search starts: inputs on which real faults have shown."""

import math
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from leakprint.claims import Claim
from leakprint.domains.categories import AWKWARD_PLACES, Text
from leakprint.strategies.base import Attack, natural_group
from leakprint.strategies.palette import EDGES, Palette, is_constant
from leakprint.strategies.random_search import RandomSearch
from leakprint.strategies.rows import RowStrategy
from leakprint.strategies.scene import Move, Point, Run, Scene, between, total
from leakprint.strategies.searches import SceneAttack
from leakprint.strategies.sweep import Sweep


class Start(NamedTuple):
    """A row goes from `zero` to `one` among a `crowd`. Only under replace does `zero` matter.

    Points have the names that `Palette` gives them. The crowd's points take turns, in equal shares unless
    one is repeated or has a "+", which gives it none. The first has `lead` rows more. `near` draws the crowd
    in toward a point, by a scale. With `odds` that is also times sqrt(odds * k / rows), so that the crowd's
    squared distances add up to the same beside the moving row's, whatever its size.
    `group` is a multiple of the claim's natural group, or 0 for one row. With `few` the input is as small as
    it may be, and with `last` the moving row comes last. `user` is the share of the rows that one user has.
    `apart` is as in `Scene`.
    """

    names: str
    zero: str
    one: str
    crowd: str
    weight: float = 1.0
    group: float = 0
    few: bool = False
    last: bool = False
    lead: int = 0
    near: tuple[str, float] | None = None
    user: float = 0.0
    odds: float = 0.0
    apart: bool = False


def _both_leads(start: Start) -> list[Start]:
    """A row that only joins one side of a tie either breaks the tie or makes it."""
    return [start, start._replace(lead=1, weight=start.weight / 2)]


STARTS = [
    *(
        Start(name, zero, one, crowd, weight * share, user=user)
        for user, share in ((1 / 3, 2), (1, 0.5))  # the first leaves users enough to clear a threshold
        for name, zero, one, crowd, weight in (
            ("heavy-user", "low", "high", "middle/high", 2),
            ("spread-user", "low", "high/spread", "middle/spread", 2),
            ("heavy-user", "low", "high", "low", 1),
            ("heavy-user", "high", "low", "middle/low", 1),
            ("spread-user", "high", "low/spread", "middle/spread", 1),
            ("spread-user", "low", "spread", "low", 1),
        )
    ),
    Start("spread-user", "low", "high/spread", "middle/spread", group=1, user=1 / 12),
    Start("extreme lone-row", "low", "high", "low", 2, group=1),
    Start("extreme lone-row", "low", "high", "low"),  # a group hides what the first step alone does
    # One row matters most among few, and a leak of the size, or of a key, shows there first.
    Start("nearly-empty fewest extreme", "low", "high", "low", 8, group=1, few=True),
    Start("nearly-empty fewest extreme", "low", "high", "low", 2, few=True),
    # Under a strict claim alone this is a scene of its own, and a leak in it may take thousands of calls.
    Start("nearly-empty fewest extreme", "low", "high", "low", 24, group=0.5, few=True),
    Start("nearly-empty fewest extreme", "high", "low", "high", 2, group=1, few=True),
    Start("nearly-empty fewest extreme", "high", "low", "low", group=1, few=True),
    Start("nearly-empty fewest", "low", "high", "high", group=1, few=True),
    Start("nearly-empty fewest", "low", "high", "clusters", few=True),
    Start("against-the-crowd extreme", "high", "low", "high", group=2),
    Start("extreme crossing", "low", "high", "middle", group=4),
    Start("extreme", "low", "high", "high", group=2),
    Start("extreme", "high", "low", "low", 0.5, group=1),
    Start("extreme", "low", "high", "middle", group=2, last=True),
    Start("extreme", "-signs", "signs", "-signs", 0.5, group=1),
    Start("extreme corner", "-axis", "axis", "-axis", 0.5, group=1),
    Start("extreme inside", "-near", "near", "middle", 0.5, group=1),
    Start("lone-row inside", "origin", "high", "origin", group=2),
    Start("lone-row inside", "origin", "low", "origin", 0.5, group=1),
    Start("zero-row inside", "high", "origin", "high"),
    Start("inside", "middle", "high", "middle", 0.5, group=1),
    Start("inside", "middle", "low", "middle", 0.5, group=1),
    Start("inside", "low", "high", "eighth", group=1),
    Start("inside", "low", "middle", "low", 0.5, group=1),
    Start("inside", "low", "next", "low", 0.5, group=1),
    *_both_leads(Start("tie", "low", "high", "low high")),
    Start("tie", "middle", "high", "middle middle low high", 0.5),
    Start("tie", "low", "middle", "low high", 0.5),
    Start("spread", "low", "high", "spread", group=1),
    Start("spread", "high", "low", "spread", 0.5, group=1),
    Start("ramp spread", "high", "middle", "rising"),
    Start("ordered", "low", "high", "falling"),
    Start("ordered", "low", "high", "low", group=4, apart=True),
    Start("corner", "low", "corner", "low", group=1),
    Start("corner", "-corner", "corner", "origin", 0.5, group=1),
    Start("corner tie", "-corner", "corner", "low high", 2, group=1),
    Start("corner", "origin", "axis", "off-axis", group=1),
    Start("corner", "high/low", "high", "middle/spread", 2, group=1),  # a row changes its key alone
    Start("corner", "low", "low/high", "middle/spread", group=1),
    Start("corner", "low", "high/low", "low", group=1),
    Start("outlier", "origin", "high", "signs -signs", near=("origin", 1 / 64)),
    Start("outlier", "origin", "high", "spread", 2, near=("origin", 1 / 64)),
    *(
        Start("minority", "low", to, "low" + " spread" * 7, 0.5)
        for to in ("under-half", "under-quarter", "eighth")
    ),
    # Clusters. Drawn together, they let k-means++ pick the lone row in some calls and not in others.
    Start("cluster lone-row", "low", "high", "others"),
    Start("cluster lone-row", "axis", "axis2", "axis"),
    Start("cluster lone-row", "-signs", "signs", "+signs -signs", lead=1),
    Start("cluster lone-row", "low", "high", "clusters"),
    *(Start("cluster lone-row", "low", "high", "clusters", near=("low", 1), odds=odds) for odds in (8, 40)),
    *(Start("cluster crossing", "low", "high", "clusters", group=g, near=("middle", 0.25)) for g in (1, 4)),
    *_both_leads(Start("cluster tie", "low", "high", "low high others others", last=True)),
    # Singular vectors. The two options of "sign" have the same second moments.
    Start("eigengap tie", "-slant", "slant", "axis -axis axis2 -axis2"),
    *_both_leads(Start("eigengap tie", "axis", "axis2", "axis -axis axis2 -axis2")),
    *_both_leads(Start("sign", "low", "high", "low high", near=("middle", 0.9))),
    Start("sign", "low", "high", "high low", last=True, near=("middle", 0.9)),
    # Rows that only `enforced` or `nan` allows: one among ordinary rows, and an ordinary one among them.
    Start("outside extreme lone-row", "low", "far", "low"),
    Start("outside extreme", "high", "-far", "high"),
    *(Start("outside extreme", "low", far, "middle", 0.5) for far in ("above", "below", "huge", "far/low")),
    Start("outside extreme", "low", "high", "above", 1.5),
    Start("not-finite", "low", "nan", "low", 2),
    *(Start("not-finite", "high", odd, "high", 0.5) for odd in ("inf", "-inf", "nan/low", "high/nan")),
    Start("not-finite", "low", "high", "nan", 1.5),
    Start("not-finite", "nan", "high", "nan", 0.5, few=True),
]

# Paths on which all rows go from one point to another. A share stays at the first, where rows are added
# or if it is most of them.
SWEEPS = [
    ("size threshold", "middle", "middle", 0),
    ("threshold", "low", "high", 1 / 8),
    ("threshold", "high", "low", 1 / 8),
    ("threshold", "spread", "middle", 1 / 8),
    ("threshold", "low", "high", 7 / 8),  # a few outliers, which a longer step would pass over
    ("cluster threshold", "clusters", "high", 1 / 2),
    ("cluster size", "clusters", "clusters", 0),
    ("eigengap threshold", "axis2", "axis", 1 / 3),
    ("influence size", "low", "rising", 0),
    ("influence", "low", "spread", 0),
    ("special influence", "origin", "special", 0),
]

# The names whose scenes get a learner of their own under every task on rows.
COMMON: tuple[str, ...] = (
    "extreme",
    "nearly-empty",
    "against-the-crowd",
    "lone-row",
    "zero-row",
    "outside",
    "not-finite",
)
COMMON += ("threshold", "size")
# How many of a row's columns are tried one at a time, before chance picks them.
_COLUMNS = 8
# How many of a table's columns are tried as the key of a join: those with most labels or whole values.
_JOIN_KEYS = 2
# Where a crowd lies between the ends of the domain, besides the places that the table has.
_CROWD_SHARES = (0.3, 0.65, 0.85, 0.45, 0.01, 0.97)
# The weight of a bisection that a task favours, of any other, and of the random search.
_EARLY_SWEEP, _LATE_SWEEP, _RANDOM_SEARCH = 2, 0.3, 6
# The heavy starts, and those that a task favours beside the common ones, are played first by this factor.
_AHEAD = 1.25
# A group of this many natural groups shows an effect as large as the claim's in one trial.
_AMPLIFIED = 3


def scene_attacks(
    strategy: RowStrategy, claim: Claim, favoured: Collection[str], first: Iterable[Attack] = ()
) -> list[Attack]:
    """A portfolio: the task's own attacks `first`, then the table's, and the random search.

    A scene whose first name is `favoured` is bet on from the start, and the others are screened. Scenes that
    are the same under this task become one attack.
    """
    attacks, group = list(first), min(natural_group(claim), strategy.largest_group)
    heaviest = 1.0 if attacks else max(start.weight for start in STARTS)  # no head start on the task's own
    for start in STARTS:
        if claim.is_pure and start.group > 1:  # Laplace noise shows in smaller groups than Gaussian noise
            start = start._replace(group=start.group / 2)
        if (scene := _scene(strategy, start, group)) is not None:
            names, weight = start.names.split(), min(start.weight, heaviest)
            ahead = names[0] in favoured and (names[0] not in COMMON or start.weight > 1)
            weight *= _AHEAD if ahead else 1
            attacks.append(SceneAttack(names, strategy, scene, weight, names[0] not in favoured))
    attacks += [SceneAttack((name,), strategy, s, screened=True) for name, s in _derived(strategy)]
    attacks += [SceneAttack(("size",), strategy, scene) for scene in _round_sizes(strategy)]
    for names, scene in sweeps(strategy):
        weight = _EARLY_SWEEP if names[0] in favoured else _LATE_SWEEP
        attacks.append(Sweep(names, strategy, scene, weight, claim.typical_loss))
    attacks = _pooled(attacks)
    if not any(each.name == "order-statistic" for each in attacks):  # with one column, a tie is that attack
        for tie in (each for each in attacks if "tie" in (each.name, *each.aliases)):
            tie.aliases += ("order-statistic",)
    bets = [each for each in attacks if isinstance(each, SceneAttack) and not isinstance(each, Sweep)]
    if usual := next((each for each in bets if strategy.layout(each.scene) is not None), None):
        amplified = min(natural_group(claim, _AMPLIFIED), strategy.largest_group)
        attacks.append(RandomSearch(strategy, usual.scene, _RANDOM_SEARCH, group, amplified))
    return attacks


def starting_scenes(strategy: RowStrategy) -> list[Scene]:
    """The table's scenes and those that follow from the domain, each of one step, likeliest first."""
    scenes = [_scene(strategy, start._replace(group=0), 1) for start in STARTS]
    scenes += [*strategy.own_scenes(), *(scene for _, scene in _derived(strategy))]
    return list(dict.fromkeys(filter(None, scenes)))


def _pooled(attacks: list[Attack]) -> list[Attack]:
    """One attack for each scene, with the names of all that have it."""
    kept: dict[object, Attack] = {}
    for attack in attacks:
        first = kept.setdefault((type(attack), attack.scene) if attack.scene else attack.label, attack)
        if first is not attack:
            first.aliases += (attack.name, *attack.aliases)
            first.screened &= attack.screened
    return list(kept.values())


def _scene(strategy: RowStrategy, start: Start, natural: int) -> Scene | None:
    palette, point = strategy.palette, strategy.palette.point
    names = start.crowd.split()
    forbidden = [palette.levels(point(name)) for name in (start.one, names[0].lstrip("+"))]
    ordinary = all(row.dtype == object or palette.domain.contains(row[None])[0] for row in forbidden)
    if (start.user and strategy.most_per_user == 1) or (
        start.names.startswith(("outside", "not")) and ordinary
    ):
        return None
    centre, scale = (point(start.near[0]), start.near[1]) if start.near else (None, 1.0)
    if start.odds:
        scale *= min(float(f"{math.sqrt(start.odds * palette.k / strategy.rows):.1g}"), 1)
    shares = [0 if name[0] == "+" else max(palette.k - 1, 1) if name == "others" else 1 for name in names]
    crowd = [Run(point(name.lstrip("+")), n, centre, scale) for name, n in zip(names, shares, strict=True)]
    each = (
        max(1, min(strategy.most_per_user, max(2, int(start.user * strategy.largest_group))))
        if start.user
        else 1
    )
    if start.few and strategy.neighbors != "add-remove":
        return None
    ends = [point(start.zero), point(start.one)]
    if strategy.neighbors == "replace" and strategy.symmetric and all(map(is_constant, ends)):
        ends.sort()  # a move and its reverse are one attack
    group = max(
        1, min(int(start.group * natural), strategy.largest_group // 2 if start.group > 1 else natural)
    )
    move, place = Move(ends[0], ends[1], each), strategy.rows * start.last
    size = 1 if start.few else None
    scene = strategy.scene([move], crowd, group, size, place=place, mixed=True, apart=start.apart)
    if start.lead and total(scene.crowd):
        rest = strategy.scene([move._replace(rows=each + 1)], crowd, group).crowd
        scene = replace(
            scene, crowd=(crowd[0]._replace(rows=1), *between(rest, 0, total(scene.crowd) - 1))
        ).tidy()
    return scene if scene.moves[0].zero != scene.moves[0].one else None


def _derived(strategy: RowStrategy) -> Iterator[tuple[str, Scene]]:
    """Scenes that follow from the domain: crowds inside, totals at machine edges, lone columns, odd text."""
    palette = strategy.palette
    low, high, origin = map(palette.point, ("low", "high", "origin"))
    for share in _CROWD_SHARES:
        crowd = palette.at(2 * share - 1)
        yield "crowd", strategy.scene([Move(crowd, high if share < 0.5 else low)], [Run(crowd, 1)])
    for end in (high, low):
        top = max(map(float, end), key=abs)
        for edge in EDGES:
            full, left = divmod(edge, max(abs(top), 1))
            runs = [
                Run(end, int(full)),
                Run(palette.valued(left * (-1 if top < 0 else 1), True), int(left > 0)),
            ]
            if abs(top) >= 1 and total(runs) < strategy.rows:
                runs.append(Run(origin, strategy.rows - 1 - total(runs)))
                yield "overflow", strategy.scene([Move(origin, end)], runs, place=strategy.rows)
    for column in range(min(len(palette.low), _COLUMNS) if len(palette.low) > 1 else 0):
        for rest, alone in ((low, high), (high, low), (origin, high), (high, palette.point("nan"))):
            if (one := palette.changed(rest, column, alone)) != rest:
                yield "corner", strategy.scene([Move(rest, one)], [Run(rest, 1)])
    if any(texts := [isinstance(part, Text) for part in palette.parts]):
        for place in AWKWARD_PLACES:
            awkward = palette.valued(np.where(texts, place, palette.levels(high)))
            yield "special", strategy.scene([Move(low, awkward)], [Run(low, 1)])


def _round_sizes(strategy: RowStrategy) -> Iterator[Scene]:
    """A row joins a crowd whose size has as many factors of 2 as it can, or of 10."""
    for base in (2, 10) if strategy.neighbors == "add-remove" else ():
        unit = base ** len(str(strategy.rows)) if base == 10 else base ** strategy.rows.bit_length()
        while (size := (strategy.rows - 1) // unit * unit) < max(strategy.fewest_rows, 1) and unit > 1:
            unit //= base
        move, crowd = Move(None, strategy.palette.point("high")), Run(strategy.palette.point("middle"), 1)
        yield strategy.scene([move], [crowd], size=size + 1)


def _sharing_a_key(palette: Palette) -> list[Point]:
    """Rows that agree in one column and differ in the rest, so that a join on it matches them all."""
    sizes = np.where(palette.whole, palette.high - palette.low, 0)
    likeliest = np.argsort(-sizes, kind="stable")[: _JOIN_KEYS * (len(palette.parts) > 1)].tolist()
    return [palette.changed(("spread",), key, palette.point("low")) for key in likeliest if sizes[key] > 1]


def sweeps(strategy: RowStrategy) -> Iterator[tuple[list[str], Scene]]:
    """The scenes of many steps that are worth bisecting, each with its names."""
    point, replaced = strategy.palette.point, strategy.neighbors == "replace"
    yield from ((["threshold"], scene) for scene in strategy.own_sweeps())
    paths: set[tuple[Point, Point, bool]] = set()
    named = [(names, point(zero), point(one), share) for names, zero, one, share in SWEEPS]
    joins = [("join influence", point("low"), rows, 0.0) for rows in _sharing_a_key(strategy.palette)]
    for names, start, end, share in named + joins if strategy.symmetric else []:
        few = share > 1 / 2
        stays = max(int(share * strategy.rows), strategy.rows - strategy.largest_group) * (
            few or not replaced
        )
        scene = strategy.scene([Move(start, end)], [Run(start, 1)], strategy.rows - stays)
        known = (start, end, few) in paths or (replaced and (start == end or (end, start, few) in paths))
        if scene.group > 1 and not known:
            paths.add((start, end, few))
            yield names.split(), replace(scene, place=stays).tidy()
