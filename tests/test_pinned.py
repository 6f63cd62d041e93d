import json

import pytest
from numpy.testing import assert_allclose

from .pinned import CASES, RECORD


@pytest.mark.parametrize("name", CASES)
def test_seeded_results_have_not_moved(name):
    expected = json.loads(RECORD.read_text())[name]
    for value, pinned in zip(CASES[name](), expected, strict=True):
        # Another processor's rounding can move a p-value by a split or two in 1,000.
        is_pvalue = 0 < pinned < 1 and pinned == round(pinned, 3)
        assert_allclose(value, pinned, rtol=2e-3, atol=0.002 if is_pvalue else 1e-6)
