"""The pass band that FIR and IIR filters share."""

from dataclasses import dataclass

from ..streams import Stream
from .base import Stage


def check_frequency(name: str, value: float, stream: Stream) -> None:
    """Refuse a frequency that the stream cannot hold."""
    if not value > 0:
        raise ValueError(f"{name}={value:g} Hz must be above 0 Hz.")
    if value >= stream.sfreq / 2:
        raise ValueError(
            f"{name}={value:g} Hz must be below {stream.sfreq / 2:g} Hz, half the rate of "
            f"{stream.name!r}. Lower it, or keep a higher rate."
        )


@dataclass(frozen=True)
class BandFilter(Stage):
    """Passes l_freq..h_freq, in Hz; None or 0 leaves that side open."""

    l_freq: float | None = None
    h_freq: float | None = None

    def check(self, stream: Stream) -> None:
        """Refuse a band that is empty, or that `stream` cannot hold."""
        if not self.l_freq and not self.h_freq:
            raise ValueError("A filter needs l_freq, h_freq or both, in Hz.")
        if self.l_freq and self.h_freq and self.l_freq >= self.h_freq:
            raise ValueError(
                f"l_freq={self.l_freq:g} Hz must be below h_freq={self.h_freq:g} Hz. "
                "To remove one frequency, use Notch."
            )
        for name, value in [("l_freq", self.l_freq), ("h_freq", self.h_freq)]:
            if value:
                check_frequency(name, value, stream)
