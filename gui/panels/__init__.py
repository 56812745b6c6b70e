"""The window's panels. A new one is a subclass of `Panel`, added to `PANELS`."""

from .attention import AttentionPanel
from .base import Panel
from .kernels import ButterflyPanel, KernelImagePanel
from .scan import MotionPanel, SlicePanel, StoryPanel
from .scores import ScorePanel
from .sensors import BarPanel, SensorPanel
from .stimulus import StimulusPanel
from .traces import TracePanel

PANELS: list[type[Panel]] = [
    StoryPanel,
    StimulusPanel,
    MotionPanel,
    TracePanel,
    AttentionPanel,
    ScorePanel,
    SensorPanel,
    SlicePanel,
    BarPanel,
    ButterflyPanel,
    KernelImagePanel,
]
