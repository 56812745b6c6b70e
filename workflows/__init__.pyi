from .cleaning import calibrated as calibrated
from .cleaning import save_cleaned as save_cleaned
from .decoding.words import read_word_study as read_word_study
from .decoding.words import show_comparison as show_comparison
from .fitting.batch import fit_runs as fit_runs
from .fitting.cluster import spread as spread
from .live.replaying import replay_runs as replay_runs
from .live.replaying import rerun as rerun
