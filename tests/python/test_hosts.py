import math

import numpy as np

import tenon


def test_a_host_runs_on_an_array():
    erf = tenon.host("libm.so.6", "stateless float erff(float x)")
    np.testing.assert_allclose(erf(np.float32([0.5, 1])), [math.erf(0.5), math.erf(1)], rtol=1e-6)
