import itertools

import numpy as np
import pytest

import leakprint as lp
from leakprint.runners.copies import Copy, InProcess
from leakprint.runners.probe import Probe

NOISES = {
    "real": lambda rng: rng.normal(),
    "coin": lambda rng: int(rng.random() < 0.75),
    "label": lambda rng: "abc"[rng.integers(3)],
    "vector": lambda rng: rng.normal(size=5000),
    "set": lambda rng: {name for name in "abcd" if rng.random() < 0.5},
    "choice of vectors": lambda rng: np.arange(10.0) ** rng.integers(1, 30),
}


@pytest.fixture
def examine(numbered):
    def run(mechanisms, batched=False):
        """The calls that it takes to admit a copy of each."""
        probe, calls = Probe([numbered([5])]), 0
        for mechanism in mechanisms:
            reply = Copy(lambda m=mechanism: InProcess(m, batched), batched).visit(
                numbered([0]), probe.sample, 999
            )
            reply.check(probe)
            if reply.failure:
                raise reply.failure
            calls += reply.probes
        return calls

    return run


def copies(noise, seeds):
    return [lambda rows, rng=rng: noise(rng) for rng in map(np.random.default_rng, seeds)]


@pytest.mark.parametrize("noise", NOISES.values(), ids=NOISES)
def test_copies_with_one_seed_are_refused(examine, noise):
    with pytest.raises(lp.AuditError, match=r"noise repeats.*Seed it from the operating system"):
        examine(copies(noise, [1, 2, 1]))


@pytest.mark.parametrize("noise", NOISES.values(), ids=NOISES)
def test_copies_with_their_own_noise_are_admitted(examine, noise):
    # 190 pairs, each of which matches with a chance below 6e-8.
    assert examine(copies(noise, range(20))) < 20 * 50


def test_real_noise_takes_nine_calls_a_copy(examine):
    assert examine(copies(NOISES["real"], range(3))) == 27


@pytest.mark.parametrize(
    ("mechanism", "calls"), [(np.sum, 32), (np.cumsum, 32), (lambda x: np.arange(8) + x, 4)]
)
def test_a_mechanism_with_no_noise_is_examined_once_and_admitted(examine, mechanism, calls):
    assert examine([mechanism] * 5) == calls


def test_a_stamp_neither_hides_a_repeat_nor_counts_as_one(examine):
    def stamped(seed, first):
        rng, stamps = np.random.default_rng(seed), itertools.count(first)
        return lambda rows: {"stamp": next(stamps), "value": rng.normal()}

    assert examine([stamped(1, 0), stamped(2, 0)]) == 18
    with pytest.raises(lp.AuditError, match="noise repeats"):
        examine([stamped(1, 0), stamped(1, 100)])


@pytest.mark.parametrize("noise", NOISES.values(), ids=NOISES)
def test_noise_that_a_batch_shares_is_refused_and_its_own_is_not(examine, noise):
    rng = np.random.default_rng(0)
    assert examine([lambda stack: [noise(rng) for _ in stack]] * 5, batched=True) < 5 * 60
    with pytest.raises(lp.AuditError, match="same noise"):
        examine([lambda stack: [noise(rng)] * len(stack)], batched=True)


def test_one_shared_value_among_fresh_ones_is_found(examine):
    rng = np.random.default_rng(0)
    with pytest.raises(lp.AuditError, match="same noise"):
        examine([lambda stack: np.c_[rng.normal(size=(len(stack), 50)), [rng.normal()] * len(stack)]], True)


def test_a_batched_audit_in_one_process_is_probed(audit):
    rng, sizes = np.random.default_rng(0), []
    with pytest.raises(lp.AuditError, match="Draw noise for each input"):
        audit(lambda stack: stack.sum(axis=1) + rng.laplace(), batched=True)

    def right(stack):
        sizes.append(len(stack))
        return stack.sum(axis=1) + rng.laplace(size=len(stack))

    result = audit(right, batched=True, max_calls=300)
    assert (result.refuted, result.calls, sum(sizes), result.attacks[0].calls) == (False, 300, 300, 291)
    assert audit(lambda stack: stack.sum(axis=1), batched=True).refuted
