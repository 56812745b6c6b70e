"""The names inside a zarr store, shared by its writer and its reader."""

FORMAT_VERSION = 1

# Attributes of the root.
FORMAT = "neurill_format"
VERSION = "neurill_version"
KIND = "kind"
NOTES = "notes"

# The group that holds one group per stream, and the attributes of each of those.
STREAMS = "streams"
DESCRIPTION = "stream"
SEGMENTS = "segments"
TIMED = "timed"

# The arrays of a signal.
DATA = "data"
VALID = "valid"

# The arrays of events.
ONSETS = "onsets"
DURATIONS = "durations"
LABELS = "labels"
VALUES = "values"

# The group that holds a fitted model; `Result.to_stored` names what is in it.
RESULT = "result"
