# The other packages lie beside this folder in the repository, and inside it once installed.
# pyright: reportMissingImports=false
from .engine import AdaptiveRidge as AdaptiveRidge
from .engine import Boosting as Boosting
from .engine import Decoder as Decoder
from .engine import Encoder as Encoder
from .engine import Result as Result
from .engine import Ridge as Ridge
from .sources import load as load
