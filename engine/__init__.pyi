from .streams import Chunk as Chunk
from .streams import Events as Events
from .streams import Stream as Stream
