import numpy as np
import pytest

from leakprint.explain.statistics import Columns, weighted
from leakprint.scoring.outputs import Outputs


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.float32])
@pytest.mark.parametrize("weights", [[-1, 1, 0, 0, 0], [1, 0, 1, 0, 0], [0, 0, -2, 0, 0], [-1, -1, -1, 1, 1]])
def test_a_pasted_formula_gives_what_was_read(weights, dtype):
    out = np.array([1, 0, 1, 0, 0], dtype)
    statistic = weighted(np.array(weights, float), out.shape)
    assert eval(statistic.formula, {"np": np, "out": out}) == statistic.read(Outputs([out]))[0]


@np.errstate(all="ignore")  # as in an audit
def test_a_label_in_a_long_list_is_named_and_not_its_checksum():
    rng, bits = np.random.default_rng(0), np.arange(200) % 2 == 1
    labels = rng.choice(["ash", "elm", "fir"], (200, 30))
    labels[bits, 7] = "oak"
    outputs = Outputs([tuple(row) for row in labels.tolist()])
    found = {each.words: each for each in Columns(outputs).telling(bits)}
    assert found["whether output[7] is 'oak'"].read(outputs).tolist() == bits.tolist()
