"""What the columns mean in BIDS events, and in the logs and label files of other programs."""

import re
from dataclasses import replace

import numpy as np

from .cells import Table

# A time of one thing in an experiment, as PsychoPy and E-Prime head it.
COMPONENT = re.compile(r"(?i)(\w+\.)(started|stopped|OnsetTime|OffsetTime|Duration)(?:\[\w+\])?")
_MARK = re.compile(r"(?<!\d{4})(?<!^0)[.,](?=\d{3}(?!\d))")
_OTHER_TIMES = re.compile(r"\..*(onset|offset|duration|start|stop)", re.IGNORECASE)


def declared(table: Table) -> Table:
    """The table with its format's unit of time, if it is BIDS or an experiment's log."""
    names = {name.lower(): name for name in table.names}
    if table.path.name.lower().endswith("events.tsv") and {"onset", "duration"} <= names.keys():
        return replace(table, time_unit="s")
    if {"event type", "code", "time", "ttime"} <= names.keys():
        return _presentation(table, names["event type"], names["code"], names["time"])
    times = {match[2] for name in names if (match := COMPONENT.fullmatch(name))}
    if not times & {"started", "onsettime"} or "onset" in names:
        return table

    def is_kept(name: str) -> bool:
        if COMPONENT.fullmatch(name):  # E-Prime's duration is -1 where the subject ended it
            return not (".duration" in name.lower() and table.text(name).eq("-1").any())
        if "." in name:
            return table.is_numeric(name) and not _OTHER_TIMES.search(name)
        return name != "Name"  # the subject's

    kept = table.renamed({name: name for name in table.names if is_kept(name)})
    return replace(kept, time_unit="s") if "started" in times else _counted_in("ms", kept)


def _counted_in(unit: str, table: Table) -> Table:
    """A log counts its times in whole numbers, so a mark in them can only part thousands."""
    timed = [name for name in table.names if re.search("(?i)time|dur", name) and not table.decimal]
    bare = {n: table.text(n).str.replace(_MARK, "", regex=True).to_numpy(object) for n in timed}
    return replace(table, columns={**table.columns, **bare}, time_unit=unit)


def _presentation(table: Table, kind: str, code: str, time: str) -> Table:
    """Labelled by code, and by type too where a button shares its code with a stimulus."""
    kinds, codes = table.text(kind), table.text(code)
    unclear = (kinds.groupby(codes).transform("nunique") > 1) | (codes == "")
    labels = codes.mask(unclear, (kinds + " " + codes).str.strip()).to_numpy(object)
    table = _counted_in("0.1 ms", replace(table, columns={**table.columns, code: labels}))
    return table.renamed({n: n for n in table.names} | {time: "onset", code: "trial_type"})


def name_bare_columns(table: Table, of_events: bool) -> Table:
    """Name FSL's onsets, durations and weights, or Audacity's starts, ends and labels."""
    if len(table.names) not in (2, 3):
        return table
    # In Audacity, a line that starts with a backslash gives the frequencies of the label above.
    own = table.rows(table.columns[table.names[0]] != "\\")
    if not all(map(own.is_numeric, own.names[:2])):
        return table
    (starts, others), numeric = own.matrix(own.names[:2]).T, own.is_numeric(own.names[-1])
    # Numbers alone may be a signal, so they are events only if each ends before the next starts.
    steps, names = np.diff(starts), ("onset", "offset", "label")
    fits = of_events or not numeric or (starts[1:] >= others[:-1]).all()
    if not (others >= starts).all():
        fits = numeric and len(own.names) == 3 <= len(own) and min(starts[0], others.min()) >= 0
        fits = fits and ((steps > 0) & (steps >= others[:-1])).all()
        names = ("onset", "duration", "weight")
    headings = dict(zip(own.names, names, strict=False))
    return replace(own.renamed(headings), has_header=True) if fits else table
