import numpy as np
import pytest

from leakprint.scoring.outputs import Outputs
from leakprint.strategies.contrast import Observations, effect_size, jumps


def observed(output, rng, steps=1, calls=12):
    seen, bits = Observations(steps, []), rng.permutation(calls)[:, None] % 2 == 0
    seen.add(Outputs([output(int(bit)) for bit in bits[:, 0]]), bits)
    return seen


@pytest.mark.parametrize(
    ("output", "part"),
    [
        (lambda n, rng: n + 8 * (n > 45) + rng.normal(), 2),
        (lambda n, rng: n - 60 * (n > 65) + rng.normal(), 3),
        (lambda n, rng: None if n > 25 else rng.normal(), 1),
        (lambda n, rng: n + rng.normal(0, 1 + (n > 5), 100), 0),
        (lambda n, rng: "ab"[n > 45], 2),
        (lambda n, rng: n + rng.normal(), None),
        (lambda n, rng: 1e9 * n + rng.normal(size=200), None),
        (lambda n, rng: min(n, 60) + rng.normal(), None),
    ],
    ids=["jump", "drop", "form", "spread", "label", "line", "many lines", "clipped line"],
)
def test_a_jump_is_told_from_a_slope_in_9_tries_of_10(output, part):
    rng, found = np.random.default_rng(0), []
    for _ in range(20):
        scores = jumps(
            [observed(lambda bit, n=n: output(n + 20 * bit, rng), rng, 20) for n in range(0, 80, 20)]
        )
        found.append(int(scores.argmax()) if scores.max() > 2.5 else None)
    assert found.count(part) >= 18


@pytest.mark.parametrize(("slope", "clear"), [(0.9, False), (4, True)])
def test_an_even_slope_is_a_jump_if_it_is_steeper_than_the_claim_allows(slope, clear):
    rng = np.random.default_rng(0)
    parts = [observed(lambda bit, n=n: slope * (n + 20 * bit) + rng.normal(), rng, 20) for n in (0, 20, 40)]
    assert jumps(parts).max() < 2.5
    assert (jumps(parts, allowed=1).max() > 2.5) == clear


@pytest.mark.parametrize(
    "output",
    [
        lambda bit, rng: {"top": ("a", "bc"[bit]), "count": rng.normal()},
        lambda bit, rng: {"counts": {"a": rng.normal(), "bc"[bit]: rng.normal()}},
    ],
    ids=["label", "key"],
)
def test_a_word_deep_inside_an_output_is_a_large_effect(output):
    rng = np.random.default_rng(0)
    assert effect_size(observed(lambda bit: output(bit, rng), rng)) > 5


def test_a_few_calls_that_agree_show_a_lack_of_noise_only_if_the_noise_is_continuous():
    """Seeded. Three tosses of this coin agree half of the time."""
    rng = np.random.default_rng(0)

    def large(output):
        return sum(effect_size(observed(output, rng, calls=6)) > 2 for _ in range(50))

    assert large(lambda bit: 1.0 * (rng.random() < 0.2)) <= 3
    assert large(lambda bit: bit * rng.normal()) >= 40


def test_parts_that_share_their_ends_show_a_jump_more_clearly():
    rng, scores = np.random.default_rng(0), []
    for _ in range(20):
        parts = [observed(lambda bit, n=n: 4 * (n + bit > 2) + rng.normal(), rng, calls=6) for n in range(4)]
        scores.append([jumps(parts, chained)[2] for chained in (False, True)])
    apart, chained = np.median(scores, axis=0)
    assert chained > 1.25 * apart > 0


@pytest.mark.parametrize("width", [1, 4, 100])
def test_six_calls_on_noise_alone_seldom_seem_a_large_effect(width):
    """Seeded. The rate is about 1 in 20, at which more than 20 of 100 has chance under 1e-7."""
    rng = np.random.default_rng(0)
    sizes = [effect_size(observed(lambda bit: rng.laplace(size=width), rng, calls=6)) for _ in range(100)]
    assert sum(size > 2 for size in sizes) <= 20


@pytest.mark.parametrize("width", [1, 200])
def test_the_effect_size_is_understated_however_long_the_output(width):
    rng, first = np.random.default_rng(0), np.arange(width) == 0
    for shift, least, most in [(0, 0, 0.5), (4, 2, 4.2)]:
        sizes = [
            effect_size(
                observed(lambda bit, by=shift: by * bit * first + rng.normal(size=width), rng, calls=24)
            )
            for _ in range(11)
        ]
        assert least <= np.median(sizes) <= most


def test_the_last_digits_show_nothing():
    assert effect_size(observed(lambda bit: 1 + 2e-16 * bit, np.random.default_rng(0))) == 0
