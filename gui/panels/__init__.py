"""The window's panels. A new one is a subclass of `Panel`, added to `PANELS`."""

from .attention import AttentionPanel
from .base import Panel
from .kernels import ButterflyPanel, KernelImagePanel
from .scores import ScorePanel
from .sensors import BarPanel, SensorPanel
from .stimulus import StimulusPanel
from .traces import TracePanel

PANELS: list[type[Panel]] = [
    StimulusPanel,
    TracePanel,
    AttentionPanel,
    ScorePanel,
    SensorPanel,
    BarPanel,
    ButterflyPanel,
    KernelImagePanel,
]
