"""An exception as one message."""

import os


def explained(error: Exception) -> str:
    """`worded`, for an error that ends the work. With NEURILL_DEBUG=1 it is raised."""
    if os.environ.get("NEURILL_DEBUG"):
        raise error
    return worded(error)


def worded(error: BaseException) -> str:
    """Bad input speaks for itself; anything else is a bug."""
    if isinstance(error, ValueError | OSError):
        return str(error)
    if isinstance(error, MemoryError):
        return f"Out of memory. {error} Pick fewer channels, a lower rate or a shorter lag window."
    return f"{type(error).__name__}: {error}. NEURILL_DEBUG=1 shows where."
