"""The case of `Delays` for the contract suite."""

import numpy as np
from streaming import signal_stream

from neurill.engine.fmri.delays import Delays

EXAMPLES = [(Delays(2, 8), signal_stream(0.5, 3), np.random.default_rng(0).normal(size=(300, 3)))]
