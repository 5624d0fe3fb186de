import threading

import numpy as np
import pandas as pd
import pytest

import leakprint as lp
from leakprint.scoring.models import PLANTED, PUBLIC
from leakprint.scoring.outputs import Outputs, plain

pytest.importorskip("sklearn")
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

X = np.random.default_rng(0).random((20, 2))
Y, NAMED = X @ [2, 3], pd.DataFrame(X, columns=["a", "b"])
VECTOR = lp.Table({"x": lp.Box(0, 1, dim=2), "y": lp.Box(0, 5)})
COLUMNS = lp.Table({"a": lp.Box(0, 1), "b": lp.Box(0, 1), "y": lp.Box(0, 5)})


@pytest.mark.parametrize(
    ("domain", "model"),
    [
        (VECTOR, lambda: LinearRegression().fit(X, Y)),
        (lp.Box(0, [1, 1, 5]), lambda: make_pipeline(StandardScaler(), LinearRegression()).fit(X, Y)),
        (COLUMNS, lambda: LinearRegression().fit(NAMED[["b", "a"]], Y)),
    ],
)
def test_a_model_is_asked_about_the_planted_and_public_rows(domain, model):
    view = lp.Records(5, domain, "replace").space.view(lp.Layout.between([[0, 1, 0]], [[1, 0, 5]]))
    out = plain(view(model()))
    assert (out[PLANTED], out[PUBLIC]) == (pytest.approx([2, 3]), pytest.approx([2.5, 0, 5]))
    assert Outputs([out]).unread is None


def test_fitted_attributes_are_read_and_settings_are_not():
    forest = plain(RandomForestRegressor(2, random_state=np.random.RandomState(0)).fit(X, Y))
    assert ("random_state" in forest, Outputs([forest]).unread) == (False, None)
    assert forest["estimators_"][1]["tree_"]["threshold"].shape > (1,)


class Hoarder:
    """Its fitted attribute has noise enough. It also has a generator, a lock, and perhaps the rows."""

    def __init__(self, table, rng, keeps):
        self.size_, self._tools = len(table["y"]) + rng.laplace(), [rng, threading.Lock()]
        self._cache, self._solver = {"y": table["y"]} if keeps else {}, "auto"

    def fit(self): ...


@pytest.mark.parametrize("keeps", [False, True])
def test_rows_in_a_private_attribute_refute_a_model_and_its_tools_do_not(keeps):
    """The correct one is refuted with a chance of at most 0.1%."""
    rng, task = np.random.default_rng(0), lp.Records(6, VECTOR, "add-remove")
    result = lp.audit(lambda table: Hoarder(table, rng, keeps), task, lp.DP(1.0), rng=0, max_calls=1000)
    assert result.refuted == keeps
    assert not keeps or "_cache" in result.witness.event


class Nearest:
    """Its one attribute that can be read has noise enough, but it predicts from the rows themselves."""

    def __init__(self, table, rng):
        self._rows, self.size_ = lambda: (table["x"], table["y"]), len(table["y"]) + rng.laplace()

    def predict(self, table):
        x, y = self._rows()
        return y[np.abs(table["x"][:, None] - x).sum(axis=2).argmin(axis=1)]


def test_the_diagnosis_says_that_the_predictions_leak():
    rng = np.random.default_rng(0)
    task = lp.Records(6, VECTOR, "add-remove")
    result = lp.audit(lambda table: Nearest(table, rng), task, lp.DP(1.0), rng=0, max_calls=900)
    assert PLANTED in result.diagnosis.reason.partition("the model breaks the claim in")[2]
    assert "size_" not in result.diagnosis.reason
    exec(result.witness.code.rpartition("print(")[0], names := {})
    assert len({names["event"](lambda table: Nearest(table, rng), names[side]) for side in "ab"}) == 2
