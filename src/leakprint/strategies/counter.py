"""The portfolio against a counter: where the slots go, and which decoders read them."""

from collections import defaultdict
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from leakprint.claims import Claim
from leakprint.constructions.tree import Tree
from leakprint.referee.layout import Bits
from leakprint.scoring.decoder import Decoder
from leakprint.scoring.learner import Learner
from leakprint.scoring.streams.counts import BitStream, NoiseModel, NoiseModels
from leakprint.scoring.streams.nodes import Nodes
from leakprint.scoring.streams.periodic import PeriodicFilter
from leakprint.scoring.streams.steps import OwnNoise, Quietest, Rise, WholeOutput
from leakprint.scoring.streams.window import WindowRegression
from leakprint.strategies.base import Attack, Plan, fixed, natural_group, nearby_groups

# More slots cost the engine time on every call, and under delta > 0 they cost evidence too.
_MAX_SLOTS = 2**14
# Slots that are closer than this fill only the start of a long stream, if that holds so many.
_CLOSE, _ENOUGH_CLOSE = 16, 2**12
# The steps that are read from a lone slot on for the nodes above it.
_LONE_SPAN = 2**12


def portfolio(steps: int, claim: Claim) -> list[Attack]:
    """The attacks, likeliest first."""
    group = min(natural_group(claim), steps)
    unit = 1 << (group - 1).bit_length()

    def spaced(name: str, period: int, size: int = group, **settings: Any) -> Attack:
        return _spaced(name, steps, period * unit, size, **settings)

    attacks = [
        spaced("window", 16, weight=8),
        _tree(steps, 1),
        spaced("whitening", 8),
        fixed("every-step", partial(_plant_every_step, steps), weight=5),
        spaced("window", 64),
        spaced("whitening", 32, 2 * group),
        spaced("window", 4),
        *(spaced("window", 16, filler=filler) for filler in ("zeros", "ones")),
        # One bit a call takes more calls to show anything.
        _lone(steps, "first", "zeros", 1, weight=3),
        _lone(steps, "last", "zeros", 1, weight=2),
        *(_lone(steps, place, "ones", 1, weight=1.5) for place in ("first", "last")),
        spaced("window", 256, 2 * group, weight=0.5),
        spaced("whitening", 256, 4 * group, weight=0.5),
        spaced("window", 16, delay=1, weight=0.5),
        _lone(steps, "first", "zeros", group),
        _tree(steps, min(4 * group, max(1, steps // 16))),
    ]
    # In a short stream several of these are one attack, which keeps its first place and weight.
    return list({attack.label: attack for attack in reversed(attacks)}.values())[::-1]


def _filler(kind: str, steps: int, rng: Generator) -> Bits:
    """Random bits show every case of a rounding. Ones lift a count off its floor; zeros empty its nodes."""
    return rng.integers(2, size=steps, dtype=bool) if kind == "random" else np.full(steps, kind == "ones")


def _tree(steps: int, block: int) -> Attack:
    return fixed("tree", partial(_plant_tree, steps), block=block)


def _plant_tree(steps: int, rng: Generator, block: int) -> Plan | None:
    """The counting paper's attack: the tallest 4-ary tree that fits, with a secret bit in every leaf."""
    height = ((steps // block).bit_length() - 1) // 2
    if height < 1:
        return None
    tree = Tree(height, block)
    stream = BitStream(_filler("zeros", steps, rng), np.arange(tree.leaves) * block, block, tree.steps)
    variants = [_tree(steps, size) for size in nearby_groups(block, steps // 4)]
    return Plan(stream.layout(), [], variants, statistic=tree)


def _spaced(
    name: str, steps: int, period: int, group: int, shared: NoiseModels | None = None, **settings: Any
) -> Attack:
    """The attack with a slot of `group` steps at the start of every `period`."""
    period = min(period, 1 << max((steps - 1).bit_length() - 1, 0))  # a lone slot has attacks of its own
    build = partial(_plant_spaced, name, steps, shared)
    return fixed(name, build, period=period, group=min(group, period, steps), **settings)


def _plant_spaced(
    name: str,
    steps: int,
    shared: NoiseModels | None,
    rng: Generator,
    period: int,
    group: int,
    **settings: Any,
) -> Plan:
    """Slots with room between them, so that several nodes of a tree hold one slot alone."""
    shared = defaultdict(NoiseModel) if shared is None else shared
    starts = np.arange(0, steps - group + 1, period)[: min(max(steps // _CLOSE, _ENOUGH_CLOSE), _MAX_SLOTS)]
    filler, span = _filler(settings.get("filler", "random"), steps, rng), min(steps, len(starts) * period)
    stream = BitStream(filler, starts, group, span, settings.get("delay", 0))
    decoders: list[Decoder] = [PeriodicFilter(stream, period, shared)]
    if name == "window":
        # The regression costs most, and a plain filler is there for the floors that the others read.
        regression = [] if "filler" in settings else [WindowRegression(stream, period)]
        decoders = [Nodes(stream, period, shared), *regression, *decoders, Rise(stream)]
    shapes = [(size, group) for size in (2 * period, period // 2) if size >= group]
    shapes += [(period, size) for size in nearby_groups(group, period)]
    variants = [_spaced(name, steps, *shape, shared, **settings) for shape in shapes]
    return Plan(stream.layout(), decoders, variants)


def _plant_every_step(steps: int, rng: Generator) -> Plan:
    """Each step is a slot. In a long stream: the first steps, the last, and a sample of those between."""
    starts = np.arange(steps)
    if steps > _MAX_SLOTS:
        end = _MAX_SLOTS // 4
        between = np.sort(rng.choice(starts[end:-end], 2 * end, replace=False))
        starts = np.concatenate([starts[:end], between, starts[-end:]])
    stream = BitStream(_filler("random", steps, rng), starts, 1, steps)
    return Plan(stream.layout(), [Rise(stream), OwnNoise(stream)])


def _lone(steps: int, place: str, filler: str, group: int, **priority: float) -> Attack:
    return fixed(f"{place}-step", partial(_plant_lone, steps, place), filler=filler, group=group, **priority)


def _plant_lone(steps: int, place: str, rng: Generator, filler: str, group: int) -> Plan:
    """One slot: at the start, which every count and level holds, or at the end, where totals are released."""
    start = np.array([0 if place == "first" else steps - group])
    stream = BitStream(_filler(filler, steps, rng), start, group, steps)
    span = min(steps, max(_LONE_SPAN, group))
    decoders: list[Decoder] = [Nodes(replace(stream, span=span), span)] if place == "first" else []
    decoders += [WholeOutput(stream), Rise(stream), Quietest(stream), Learner(1)]
    variants = [_lone(steps, place, filler, size) for size in nearby_groups(group, steps)]
    return Plan(stream.layout(), decoders, variants)
