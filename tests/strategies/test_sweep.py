import numpy as np

import leakprint as lp
from leakprint.scoring.outputs import Outputs
from leakprint.strategies.contrast import in_turn
from leakprint.strategies.searches import Trial
from leakprint.strategies.sweep import Sweep


def fastest_paces(sweep, threshold, passes):
    """Its highest pace in each pass, on a mechanism that says whether the answer is over `threshold`."""
    search, paces = sweep.search(np.random.default_rng(0)), np.zeros(passes)
    request = next(search)
    while sweep.passes < passes:
        paces[sweep.passes], trials = max(paces[sweep.passes], sweep.pace), []
        for scene in request.scenes:
            layout, bits = sweep.strategy.layout(scene), in_turn(0, request.calls)
            trials.append(Trial(scene, sweep.strategy.space.steps(layout), ()))
            trials[-1].add(Outputs(1.0 * (layout.values[layout.choose(bits)][:, 0] > threshold)), bits)
        request = search.send(trials)
    return paces


def test_a_bisection_finds_a_jump_and_hurries_less_each_time_that_it_finds_it_again():
    sweep = next(each for each in lp.Queries().portfolio(lp.DP(1)) if isinstance(each, Sweep))
    first, second, third = fastest_paces(sweep, 5000.5, 3)
    assert sweep.earned[0].scene.moves[0][:2] == ((5000,), (5001,))
    assert first > 3 * second > 6 * third
