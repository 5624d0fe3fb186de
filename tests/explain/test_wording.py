import numpy as np
import pytest

import leakprint as lp
from leakprint.explain.wording import difference
from leakprint.referee.layout import Inputs

UNIT, DAYS = lp.Box(0, 1), lp.Dates("1970-01-01", "1970-12-31")
PAID = lp.Records(3, lp.Table({"paid": UNIT}), "add-remove", min_rows=0, frame="pandas")
AXES = np.eye(20) / 2


@pytest.mark.parametrize(
    ("task", "zero", "one", "words"),
    [
        (lp.Queries(), [0], [1], "a is 0 and b is 1"),
        (
            lp.Counter(12),
            [0] * 12,
            [0] * 11 + [1],
            "step 11 is 0 in a, and 1 in b; the other 11 steps are all 0",
        ),
        (
            lp.Records(1, lp.Table({"day": DAYS, "paid": UNIT}), "replace", frame="pandas"),
            [[0, 0.5]],
            [[0, 1]],
            "row 0 is (day='1970-01-01', paid=0.5) in a, and the same but for (paid=1) in b",
        ),
        (PAID, [None], [[0.5]], "row 0 is (paid=0.5) in b, and left out of a"),
        (
            lp.Mean(2, lp.Ball(20), "replace"),
            [-AXES[7], AXES[9]],
            [AXES[7], AXES[9]],
            "column 7 of row 0 is -0.5 in a, and 0.5 in b; the other row is [0.5 at 9, 0 elsewhere]",
        ),
        (
            lp.Counter(12),
            [0, 0, 0, 1, 0, 1, 1, 0, 0, 0, 0, 0],
            [1, 0, 0, 1, 0, 1, 1, 0, 0, 0, 0, 0],
            "step 0 is 0 in a, and 1 in b; the other 11 steps are 0 (8 times) and 1 (3 times)",
        ),
        (
            lp.Queries(12, norm=np.inf),
            [0, 1, 0, 1, 5, 4, 3, 4, 2, 4, 0, 0],
            [1, 1, 1, 1, 5, 4, 3, 4, 2, 4, 1, 1],
            "values 0, 2, 10 and 1 more are all 0 in a, and all 1 in b; "
            "the other 8 values are 4 (3 times), 1 (2 times) and 3 other values",
        ),
    ],
)
def test_the_words_say_what_differs_and_what_the_rest_is(task, zero, one, words):
    apart = lp.Layout.between(zero, one)
    layout = lp.Layout(apart.values, apart.zero, apart.one, np.minimum(apart.slots, 0))
    inputs = tuple(Inputs(task.space, layout, np.array([[False], [True]])))
    assert difference(task.traits, layout, inputs) == words
