"""A carrier computes what the plain value would, and knows the noise in each element."""

import copy
import pickle
import sys

import numpy as np
import pytest

from leakprint.inspection.carrier import live, read, value_of
from leakprint.inspection.laws import GAUSSIAN
from leakprint.inspection.sources.draws import noise
from leakprint.inspection.stacks import Stacks
from leakprint.inspection.trace import CallTrace, Policy, Script

MATRIX = np.arange(12.0).reshape(4, 3) - 5


def assigned(z):
    z = z.copy()
    z[0], z[1, 1:] = z[2] * 2, 7
    z[:2] += z[1:]
    row = z[2]
    row *= 3
    return z


LINEAR = [
    lambda z: 1 - z / 2 + z[::-1] * MATRIX.T,
    lambda z: z[[0, 0, 2]] - z.mean(axis=0, keepdims=True) + z.sum(),
    lambda z: np.cumsum(z * (MATRIX.T > 0), axis=1) + z.cumsum()[:4],
    lambda z: (MATRIX @ z).T + (z @ MATRIX).dot([1, 2, 3])[0] + np.dot(MATRIX[0], z[:, 0]),
    lambda z: np.triu(z[:, :3]) + np.triu(z[:, :3], 1).T,
    lambda z: np.where(MATRIX.T > 0, z, 3) + np.append(0, np.diff(z[0])),
    lambda z: np.vstack([np.roll(z, 1), np.ones(4)]).reshape(2, 8).repeat(2, axis=0),
    lambda z: sum(z.tolist()[1]) - 2 * z[0, 0].item(),
    assigned,
]


def carrier():
    trace = CallTrace(Script(Policy()), Stacks(), set())
    trace.root, values = sys._getframe(1), np.random.default_rng(0).normal(size=(3, 4))
    return trace, values, noise(trace, GAUSSIAN, values.shape, lambda: values)


@pytest.mark.parametrize("function", LINEAR)
def test_the_terms_are_the_jacobian(function):
    trace, values, z = carrier()
    result, offset = function(z), function(0 * values)
    assert live(result)
    assert np.array_equal(value_of(result), function(values))
    assert np.allclose(result._terms["noise"], function(values) - offset)
    for unit in np.eye(12):
        drawn = np.zeros(trace.size)
        drawn[1:13] = unit
        variables = np.linalg.solve(np.eye(trace.size) - trace.graph.toarray(), drawn)
        slopes = result._terms["weight"] * variables[result._terms["id"]]
        assert np.allclose(slopes, function(unit.reshape(3, 4)) - offset)


@pytest.mark.parametrize(
    "function",
    [
        lambda z: np.linalg.norm(z) ** 2,
        lambda z: f"{z[0, 0]:.3f} {z[0]} {int(z[1, 1])} {round(z[2, 2], 2)}",
        lambda z: (isinstance(z[0, 0], float), len(z), z.shape, hash(z[0, 0]), divmod(z[0, 0], 2)),
        lambda z: (pickle.loads(pickle.dumps(z)), copy.deepcopy(z), z.astype(int), np.maximum(z, 0)),
        lambda z: (z > 0, z.argmax(), z.max(axis=1), np.sort(z), z.clip(0, 1), abs(z), z * z, 2**z),
    ],
)
def test_anything_else_gives_the_plain_result(function):
    _, values, z = carrier()
    assert repr(read(function(z))) == repr(function(values))
