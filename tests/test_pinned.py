import json

import pytest
from numpy.testing import assert_allclose

from .pinned import CASES, RECORD


@pytest.mark.parametrize("name", CASES)
def test_seeded_results_have_not_moved(name):
    expected = json.loads(RECORD.read_text())[name]
    for value, pinned in zip(CASES[name](), expected, strict=True):
        # Another processor's rounding can move a p-value by a few splits in 1,000.
        is_pvalue = 0 < pinned < 1 and pinned == round(pinned, 3)
        # It can move an alarm by a row.
        atol = 0.005 if is_pvalue else 1 if "monitor" in name else 1e-6
        assert_allclose(value, pinned, rtol=5e-3, atol=atol)
