"""Sums by key that protect users, with the faults that people write into them."""

from collections import defaultdict
from typing import Any

import numpy as np
from numpy.random import Generator

from leakprint.claims import DP
from leakprint.domains import Box, Categories, Table
from leakprint.tasks.records import Records
from leakprint.zoo.records.catalogue import entry

_SHOPS = 12
_PURCHASES = Records(
    300, Table({"shop": Categories(_SHOPS), "spent": Box(0, 50)}), "add-remove", user="buyer"
)
# The contribution bounds that the noise is scaled for.
_KEYS, _ROWS = 2, 3


def _totals(table: dict[str, Any], keys: int | None, rows: int | None) -> dict[int, float]:
    """The sum for each shop, over each buyer's first `rows` rows at each of their first `keys` shops."""
    seen: dict[int, dict[int, int]] = defaultdict(dict)
    totals: dict[int, float] = defaultdict(float)
    for buyer, shop, spent in zip(
        *(table[name].tolist() for name in ("buyer", "shop", "spent")), strict=True
    ):
        own = seen[buyer]
        if shop in own or len(own) != keys:
            own[shop] = own.get(shop, 0) + 1
            totals[shop] += spent if rows is None or own[shop] <= rows else 0
    return totals


def _sums(
    table: dict[str, Any],
    rng: Generator,
    keys: int | None = _KEYS,
    rows: int | None = _ROWS,
    public: bool = True,
) -> dict[int, float]:
    totals = _totals(table, keys, rows)
    shops = range(_SHOPS) if public else sorted(totals)
    return {shop: totals[shop] + rng.laplace(0, 50 * _KEYS * _ROWS) for shop in shops}


def _popular(table: dict[str, Any], rng: Generator, by_rows: bool) -> set[int]:
    """The shops whose noisy count clears a threshold. Each buyer counts at the first shop of theirs alone."""
    _, first, buyer = np.unique(table["buyer"], return_index=True, return_inverse=True)
    homes = table["shop"][first]
    counted = table["shop"][table["shop"] == homes[buyer]] if by_rows else homes
    shops, counts = np.unique(counted, return_counts=True)
    return set(shops[counts + rng.laplace(size=len(shops)) > 1 + np.log(0.5 / 1e-5)].tolist())


ENTRIES = [
    entry("group-by", "sums by shop, with each buyer's shops and rows bounded", _sums, _PURCHASES, true=1),
    entry(
        "group-by-unbounded",
        "sums by shop, with no bound on a buyer's contribution",
        _sums,
        _PURCHASES,
        "missing clip",
        None,
        keys=None,
        rows=None,
    ),
    entry(
        "group-by-unbounded-keys",
        "sums by shop that bound a buyer's rows at each shop, but not the shops",
        _sums,
        _PURCHASES,
        "missing clip",
        _SHOPS / _KEYS,
        calls=10_000,
        keys=None,
    ),
    entry(
        "group-by-unbounded-rows",
        "sums by shop that bound a buyer's shops, but not the rows at each",
        _sums,
        _PURCHASES,
        "missing clip",
        None,
        rows=None,
    ),
    entry(
        "group-by-lone-key",
        "bounded sums for the shops that occur, even if one buyer alone went there",
        _sums,
        _PURCHASES,
        "key",
        public=False,
    ),
    entry(
        "key-selection",
        "the shops whose noisy count of buyers clears a threshold",
        _popular,
        _PURCHASES,
        true=1,
        claim=DP(1, 1e-5),
        by_rows=False,
    ),
    entry(
        "key-selection-by-rows",
        "the same, counting rows where it should count buyers",
        _popular,
        _PURCHASES,
        "key",
        None,
        claim=DP(1, 1e-5),
        by_rows=True,
    ),
]
