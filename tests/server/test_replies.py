"""Scores in replies have the digits of a float32."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from howdah.server.replies import round_float32


@given(st.lists(st.floats(2**-16, 2**23, width=32)), st.sampled_from([-1, 1]))
def test_round_float32_equals_decimal_formatting(magnitudes, sign):
    values = sign * np.array(magnitudes, np.float32)
    assert round_float32(values) == [float(f"{value:.7g}") for value in values.tolist()]


def test_round_float32_keeps_extreme_values():
    values = np.array([0, 1e-45, 1e-30, 123456792, 3e38, np.inf, np.nan], np.float32)
    np.testing.assert_allclose(round_float32(values), values.tolist(), rtol=1e-6)
