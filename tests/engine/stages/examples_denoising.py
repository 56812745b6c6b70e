"""The denoising stages' cases for the contract suite."""

import numpy as np
from streaming import signal_stream

from neurill.engine import denoising

rng = np.random.default_rng(0)
MEG = signal_stream(200, 9, ch_types=("mag",) * 7 + ("ref_meg",) * 2)
DATA = rng.laplace(size=(900, 12)) @ rng.standard_normal((12, 9)) + 5
STUCK = np.where(np.arange(9) == 2, 1.0, DATA)
FILTERS = rng.standard_normal((2, 3)).tolist()

EXAMPLES = [
    (denoising.BadChannels(0.5, calibration=1), MEG, STUCK),
    (denoising.Silence(("ch1",), ("ch4",)), MEG, DATA),
    (denoising.TSPCA(0.01, calibration=1), MEG, DATA),
    (denoising.TSPCA(0, ("ch3",), n_virtual=2, calibration=1), MEG, DATA.astype(np.float32)),
    (denoising.SNS(calibration=1), MEG, DATA),
    (denoising.SNS(3, calibration=2), MEG, STUCK),
    (denoising.DSS(), MEG, DATA),
    (denoising.VirtualSensors(("ch4", "ch0", "ch2"), FILTERS, FILTERS), MEG, DATA),
    (denoising.Withhold([[(-1.0, 0.5)]]), MEG, DATA),
]
