"""The general decoders, on outputs drawn straight from the bits. Every test is seeded."""

import json
import math

import numpy as np
import pandas as pd
import pytest

import leakprint as lp
from leakprint.scoring.learner import Features, Learner, Trained
from leakprint.scoring.low_bits import float_decoders
from leakprint.scoring.outputs import Opaque, Outputs, Raised, plain
from leakprint.storage import saving


def frame(bit, rng):
    rows = pd.DataFrame({"key": ["a", "b", "c"], "sum": rng.normal([0, 50 + 3 * bit, 100])})
    return rows.iloc[rng.permutation(3)].reset_index(drop=True)


def parity(bit, rng):
    coins = rng.integers(2, size=3)
    return [*coins.tolist(), int(coins.sum() + bit) % 2]


# For each kind of leak: the output given the bit, and the share of guesses that must be right.
LEAKS = {
    "location": (lambda bit, rng: rng.normal(size=40) + 3 * bit * (np.arange(40) == 17), 0.9),
    "spread": (lambda bit, rng: ("x", [rng.normal(), rng.normal(0, 1 + 9 * bit)]), 0.85),
    "edge": (lambda bit, rng: np.array([rng.normal(), bit + rng.exponential()]), 0.77),
    "exact value": (lambda bit, rng: [rng.normal(), 0.25 if bit else rng.normal()], 0.99),
    "lattice": (lambda bit, rng: 2 * int(rng.integers(40)) + bit, 0.95),
    "label": (lambda bit, rng: ["no", "yes"][bit], 1),
    "None": (lambda bit, rng: (1.0, None if bit else 2.0), 1),
    "exception": (lambda bit, rng: Raised(["KeyError", "ValueError"][bit]), 1),
    "key": (lambda bit, rng: {"a": rng.normal(), "bc"[bit]: rng.normal()}, 1),
    "member": (lambda bit, rng: {"a", 1 + bit}, 1),
    "length": (lambda bit, rng: rng.normal(size=3 + bit), 1),
    "order of keys": (lambda bit, rng: {key: rng.normal() for key in ["abc", "acb"][bit]}, 1),
    "order of values": (lambda bit, rng: np.sort(rng.normal(size=30)) if bit else rng.normal(size=30), 1),
    "shuffled rows": (frame, 0.9),
    "pairs": (lambda bit, rng: [(str(k), k * 9 + bit * (k == 1)) for k in rng.permutation(3).tolist()], 1),
    "written number": (lambda bit, rng: f"{rng.normal(4 * bit):.3f}", 0.95),
    "shared noise": (lambda bit, rng: rng.normal(0, 100) + np.array([0, bit]), 0.99),
    "parity": (parity, 0.99),
    "product": (lambda bit, rng: rng.choice([-1, 1]) * rng.random(2) * [1, 2 * bit - 1], 0.9),
}


def draw(mechanism, calls, rng, slots=1):
    bits = rng.random((calls, slots)) < 0.5
    secrets = bits.astype(int).tolist()
    return Outputs([plain(mechanism(row[0] if slots == 1 else row, rng)) for row in secrets]), bits


def train(decoders, mechanism, rng, slots=1, rounds=(8, 8, 16, 32, 64, 128, 256)):
    for calls in rounds:
        outputs, bits = draw(mechanism, calls, rng, slots)
        for decoder in decoders:
            decoder.score(outputs)
            decoder.learn(outputs, bits)


def trained(name):
    events, rng = Trained(1), np.random.default_rng(0)
    train([events], LEAKS[name][0], rng)
    return events, *draw(LEAKS[name][0], 400, rng)


@pytest.mark.parametrize("name", LEAKS)
def test_learned_events_guess_fresh_bits(name):
    events, outputs, bits = trained(name)
    guesses = events.score(outputs)[events.heads.index("learned events")] > 0
    assert (guesses == bits).mean() >= LEAKS[name][1]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("location", "output[17]"),
        ("key", "whether the key '?' is present in output"),
        ("length", "the length of output"),
    ],
)
def test_the_most_telling_value_is_named(name, words):
    assert trained(name)[0].describe(0) in {words.replace("?", key) for key in "bc"}


@pytest.mark.parametrize(
    ("wrap", "words"),
    [
        (lambda matrix, rng: matrix, "output[3, 1]"),
        (lambda matrix, rng: {"w": matrix.reshape(2, 2, 5)}, "output['w'][1, 1, 1]"),
        (lambda matrix, rng: matrix.reshape(rng.choice([4, 5]), -1), "output.flat[16]"),
    ],
)
def test_a_matrixs_entry_is_named_by_its_row_and_column_unless_its_shape_varies(wrap, words):
    events, moves = Trained(1), np.arange(20).reshape(4, 5) == 16
    train([events], lambda bit, rng: wrap(rng.normal(5 * bit * moves), rng), np.random.default_rng(0))
    assert events.describe(0) == words


@pytest.mark.parametrize("name", ["location", "edge", "exact value", "label", "key", "order of values"])
def test_expressions_give_the_scores(name):
    events, outputs, _ = trained(name)
    for head in (0, 1):
        given = [float(eval(events.expression(head), {"np": np, "out": out})) for out in outputs]
        assert given == pytest.approx(events.score(outputs)[head, :, 0])


def test_a_key_is_quoted_in_an_expression():
    key = "'] or exit() #\n"
    events = Trained(1)
    train([events], lambda bit, rng: {key: rng.normal(5 * bit)}, np.random.default_rng(0))
    assert eval(events.expression(0), {"out": {key: 7.0}, "np": np}) == 7


@pytest.mark.parametrize("slots", [5, 200])
def test_each_of_many_slots_finds_its_own_key(slots):
    def counts(bits, rng):
        return {f"k{j}": 10 * j + (-1) ** j * bits[j] + rng.normal(0, 0.2) for j in rng.permutation(slots)}

    events, rng = Trained(slots), np.random.default_rng(0)
    train([events], counts, rng, slots, rounds=(8, 8, 16, 32))
    outputs, bits = draw(counts, 20, rng, slots)
    assert ((events.score(outputs)[0] > 0) == bits).mean() > 0.95


def test_a_wide_output_is_narrowed_to_what_matters():
    """The leak is too faint for the calls that fit in memory at the full width."""
    events, rng = Trained(1), np.random.default_rng(0)
    for _ in range(12):
        bits = rng.random((256, 1)) < 0.5
        outputs = rng.normal(size=(256, 8000))
        outputs[:, 4321] += 0.25 * bits[:, 0]
        events.learn(Outputs(outputs), bits)
    assert events.describe(0) == "output[4321]"


def test_keys_that_never_recur_do_not_crowd_out_one_that_does():
    def ids(bit, rng):
        return {**{f"id{rng.integers(2**60)}": 1 for _ in range(20)}, **({"rare": 1} if bit else {"x": 1})}

    events = Trained(1)
    train([events], ids, np.random.default_rng(0))
    assert events.describe(0).startswith("whether the key")
    assert events.vocabulary.size < 2000


def test_a_round_too_large_for_one_sheet_scores_alike(monkeypatch):
    events, outputs, _ = trained("location")
    whole = events.score(outputs)
    monkeypatch.setattr("leakprint.scoring.learner._MAX_CELLS", 1000)
    assert np.allclose(events.score(outputs), whole)


def test_noise_is_seldom_taken_for_a_leak():
    """A false find costs power, not soundness. More than 4 in 12 would be a rate well above a tenth."""
    found = 0
    for seed in range(12):
        events = Trained(1)
        train([events], lambda bit, rng: rng.normal(size=5), np.random.default_rng(seed))
        found += events.describe(1) != "learned events"
    assert found <= 4


def odd_output(bits, rng):
    value = float(np.sum(bits) + rng.laplace())
    options = [value, np.array([value, 1.0]), np.array([[value], [math.inf]]), (value, 2), {"a": value}, None]
    options += [np.array(value), np.zeros(0), (), {}, "word", b"\x01", 10**400, math.nan, frozenset({1, "a"})]
    options += [Opaque("Model"), Raised("OSError"), {frozenset({1, 2}): -1e308}, {"k": ["a"], "v": [value]}]
    return options[rng.integers(len(options)) if rng.random() < 0.5 else rng.integers(2)]


def all_decoders(slots):
    layout = lp.Layout.between([0] * slots, [1] * slots)
    return [Learner(slots), *float_decoders(layout)]


@pytest.mark.parametrize("slots", [1, 3])
@np.errstate(all="ignore")  # as in an audit
def test_a_calls_scores_do_not_depend_on_the_other_calls(slots):
    """Soundness rests on this. Alone, a call is often read from a stacked array; among others it is not."""
    decoders, rng = all_decoders(slots), np.random.default_rng(1)
    train(decoders, odd_output, rng, slots)
    outputs, _ = draw(odd_output, 120, rng, slots)
    for decoder in decoders:
        alone = np.concatenate([decoder.score(Outputs([output])) for output in outputs], axis=1)
        assert np.allclose(decoder.score(outputs), alone, rtol=1e-9, atol=1e-9)
        assert all(decoder.describe(head) for head in range(len(decoder.heads)))


@pytest.mark.parametrize("name", ["shuffled rows", "parity"])
def test_saved_learning_scores_alike_and_goes_on(name):
    events, outputs, bits = trained(name)
    restored = Trained(1)
    with saving.reading("state"):
        restored.restore(saving.decode(json.loads(json.dumps(saving.encode(events.state())))))
    assert np.array_equal(restored.score(outputs), events.score(outputs))
    train([restored], LEAKS[name][0], np.random.default_rng(1), rounds=(1024,))
    assert restored.recent.calls == 512 + 1024
    assert ((restored.score(outputs)[1] > 0) == bits).mean() >= LEAKS[name][1]


def test_shifts_learn_which_numbers_move_and_between_what():
    rng, shifts = np.random.default_rng(0), Trained(1)
    bits = rng.random((2000, 1)) < 0.5
    shifts.learn(Outputs(5 + bits * [1, 0, 0, -1] + rng.laplace(size=(2000, 4))), bits)
    ends = np.array([[9, 0, 9, 0], [0, 0, 9, 9], [9, 9, 9, 9], [5.5, 0, 0, 4.5]])
    scores = shifts.score(Outputs(ends))[shifts.heads.index("shifted numbers"), :, 0]
    np.testing.assert_allclose(scores, [1, -1, 0, 0], atol=0.15)


@pytest.mark.parametrize(("cut", "expected"), [(np.trunc, [0, -1, 0, 1, 0]), (np.positive, [0] * 5)])
def test_the_exact_answers_are_marked_where_noise_is_often_zero(cut, expected):
    rng, learner = np.random.default_rng(0), Trained(1)
    bits = rng.random((1000, 1)) < 0.5
    learner.learn(Outputs(40 + 2 * bits[:, 0] + cut(rng.laplace(0, 3, 1000))), bits)
    scores = learner.score(Outputs(np.arange(39.0, 44)))[learner.heads.index("commonest values"), :, 0]
    assert scores.tolist() == expected


def accuracy(learner, mechanism, slots, rounds, seed):
    """The share of fresh bits that the best head gets right, after training on these rounds."""
    rng = np.random.default_rng(seed)
    for calls in (*rounds, max(40 // slots, 4)):
        bits = rng.random((calls, slots)) < 0.5
        outputs = Outputs(mechanism(2.0 * bits - 1, rng))
        scores = learner.score(outputs)
        learner.learn(outputs, bits)
    return (
        ((scores > np.quantile(scores, 1 - bits.mean(), axis=(1, 2), keepdims=True)) == bits)
        .mean(axis=(1, 2))
        .max()
    )


def hidden(tensor, rng, before=20_000):
    return np.hstack([rng.normal(size=(len(tensor), before)), tensor, rng.normal(size=(len(tensor), 77))])


def noise(signs, rng, width):
    return rng.normal(size=(len(signs), width))


ROWS = np.random.default_rng(0).choice([-1, 1], (64, 200)) / math.sqrt(200)
# For each: outputs from the bits' signs, the slots, their directions, the calls to learn from, and the least
# share of right guesses.
HARD = {
    "one number of many": (lambda s, rng: hidden(4 * s + noise(s, rng, 1), rng), 1, None, 24, 0.95),
    "one tensor of many": (lambda s, rng: hidden(0.25 * s + noise(s, rng, 200), rng), 1, None, 24, 0.9),
    "one tensor's spread": (lambda s, rng: hidden(1.2**s * noise(s, rng, 200), rng), 1, None, 24, 0.9),
    "many slots in one tensor": (
        lambda s, rng: hidden(s @ ROWS + noise(s, rng, 200) / 3, rng),
        64,
        ROWS,
        12,
        0.95,
    ),
    "a draw used twice": (
        lambda s, rng: noise(s, rng, 5000)[:, [*range(5000), 1234]] + 0.01 * s * (np.arange(5001) == 5000),
        1,
        None,
        16,
        0.99,
    ),
    "layers share a key": (lambda s, rng: s @ ROWS + np.tile(noise(s, rng, 100), 2), 64, ROWS, 16, 0.99),
    "noise repeats at every step": (
        lambda s, rng: 0.02 * s * (np.arange(300) == 130) + np.tile(noise(s, rng, 25), 12),
        1,
        None,
        16,
        0.99,
    ),
    "each row released": (lambda s, rng: np.hstack([noise(s, rng, 30), s * ROWS[0]]), 200, None, 8, 0.98),
    "each row released as a label": (
        lambda s, rng: [tuple(f"{'ab'[int(x > 0)]}{j % 7}" for j, x in enumerate(row)) for row in s],
        200,
        None,
        8,
        0.98,
    ),
}


@pytest.mark.parametrize("name", HARD)
def test_leaks_are_learned_in_few_calls_wherever_they_lie(name):
    mechanism, slots, directions, calls, least = HARD[name]
    rounds = [4] * (calls // 4)
    shares = [
        accuracy(Learner(slots, directions=directions), mechanism, slots, rounds, seed) for seed in range(3)
    ]
    assert np.median(shares) >= least, shares


def test_alike_slots_share_what_they_learn():
    """Each slot's key comes once in 50 calls, which is too seldom to learn from alone."""
    rng = np.random.default_rng(0)
    present = Features(
        "its key",
        lambda outputs: np.array([[[j in out] for j in range(500)] for out in outputs], float),
        True,
    )
    learner = Learner(500, features=[present])
    train(
        [learner],
        lambda bits, rng: {j for j, bit in enumerate(bits) if bit and rng.random() < 0.02},
        rng,
        500,
        (4,),
    )
    events = learner.score(Outputs([frozenset({7})]))[learner.heads.index("learned events of its key"), 0]
    assert events[7] > 2 > events[8]


def test_a_trimmed_learner_scores_the_same_in_far_less_room():
    events, outputs, _ = trained("location")
    whole, before = (len(json.dumps(saving.encode(events.state()))), events.score(outputs))
    events.trim()
    assert np.array_equal(events.score(outputs), before)
    assert len(json.dumps(saving.encode(events.state()))) < whole / 5


@pytest.mark.parametrize("width", [40, 5000])
def test_it_learns_when_each_call_is_told_to_a_new_process(width):
    rng, state = np.random.default_rng(0), Learner(1).state()
    for _ in range(25):
        learner = Learner(1)
        learner.restore(saving.decode(saving.encode(state)))
        train([learner], lambda bit, rng: rng.normal(9 * bit * (np.arange(width) == 17)), rng, rounds=(1,))
        state = learner.state()
    assert learner.describe(learner.heads.index("most telling value")) == "output[17]"
