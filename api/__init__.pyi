# The other packages lie beside this folder in the repository, and inside it once installed.
# pyright: reportMissingImports=false
from . import engine as engine
from . import sinks as sinks
from . import sources as sources
from .engine import AdaptiveRidge as AdaptiveRidge
from .engine import Boosting as Boosting
from .engine import Decoder as Decoder
from .engine import Encoder as Encoder
from .engine import Result as Result
from .engine import Ridge as Ridge
from .sources import load as load
from .workflows.cleaning import calibrated as calibrated
from .workflows.cleaning import save_cleaned as save_cleaned
from .workflows.decoding.words import read_word_study as read_word_study
from .workflows.decoding.words import show_comparison as show_comparison
from .workflows.fitting.batch import fit_runs as fit_runs
from .workflows.fitting.cluster import spread as spread
from .workflows.interface import categories as categories
from .workflows.interface import fit as fit
from .workflows.interface import fit_study as fit_study
from .workflows.interface import live as live
from .workflows.interface import live_trials as live_trials
from .workflows.interface import replay as replay
from .workflows.interface import replay_trials as replay_trials
from .workflows.interface import words as words
from .workflows.live.replaying import replay_runs as replay_runs
from .workflows.live.replaying import rerun as rerun
