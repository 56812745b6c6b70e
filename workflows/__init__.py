"""What neurill does from start to finish; the one place that wires the other packages together."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
