import numpy as np
import pytest

from normwatch.service.detection import Table, gate, history, paired

pytestmark = pytest.mark.filterwarnings("error")
ODD = [np.nan, np.inf, 0, -1, -3.5, 1, 1, 1.01, 2, 1e-300, 1e300]


@pytest.mark.parametrize("series", [0, 1, 2, 12])
@pytest.mark.parametrize("commits", [0, 1, 2, 3, 11, 30])
@pytest.mark.parametrize("seed", range(6))
def test_odd_values_give_sound_changes_and_no_warning(series, commits, seed):
    rng = np.random.default_rng(seed)
    choices = rng.choice(ODD, 1 + 2 * seed)
    values = np.repeat(rng.choice(choices, (series, commits)), 1 + seed, axis=1)[:, :commits]
    errors = rng.choice([np.nan, 0, 0.01, np.inf], values.shape)
    table = Table(values, errors, rng.random(series) < 0.3, rng.random(series) < 0.2, np.zeros(series))
    results = [gate(table), gate(table, rng.choice(ODD, (series, 2))), paired(values, values[::-1])]
    changes = [change for r in results for change in r.slower + r.faster] + list(history(table))
    for change in changes:
        assert change.low <= change.ratio <= change.high
        assert (change.ratio > 1) == change.worse
    assert all((result.detectable >= 0).all() for result in results)


@pytest.mark.parametrize("value", [0, -2, 7])
def test_a_constant_never_changes(value):
    table = Table(np.full((6, 30), float(value)))
    result = gate(table)
    assert result.slower == result.faster == result.suspects == history(table) == ()
