"""Judging each channel's deflections against its own scale, and against what the stimulus explains.

Time is cut into *hops* of about 40 ms at fixed sample indices. A hop's *deflection* is its mean
less that of the five hops before it. This ignores drift and mains noise, and unlike a recursive
filter it forgets a transient within a quarter of a second. Each hop is measured when it is
complete, judged `AHEAD` hops later, and released `MARGIN` hops after that. Arrays over hops are
rings.

The kernels share one file, because Numba's cache does not notice a change in another.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from ..compiling import njit
from ..streams import Array, Stream

HOP_SECONDS = 0.04
AHEAD = 2
MARGIN = 5
# The first hops wait to be judged until there are this many.
OPENING = 252
RECENT = OPENING + 4 * MARGIN

BLOCK, N_BLOCKS = 12, 120
_HISTORY_HOPS, _LEAST_HOPS, _HISTORY_VALUES = 7500, 750, 2**21
# Responses at the scalp hardly reach these, whereas blinks do.
_LARGEST = {("eeg", "V"): 50e-6, ("mag", "T"): 1.5e-12, ("grad", "T/m"): 30e-12}
_INTRACRANIAL = ("ecog", "seeg", "dbs")
_BASELINE = 5
# The scale is the RMS that a quarter of the blocks stay under, which for normal noise is this low.
_QUIET = 0.82
# Lest a long artefact set it, it is at most this many times what a tenth of the blocks stay under.
_ABOVE_QUIETEST = 2.0
# Without noise, that would be next to nothing, so it is at least this share of the loud blocks.
_FINEST = 1e-3
# The scale stops at this many times both its own lowest and the usual one of the channel's type.
_GROWTH = 3.0
# A channel that has been beyond its limit for this share of about 10 s no longer costs rows.
_RESTLESS, _RESTLESS_HOPS = 0.25, 250
# A channel with this many artefacts in about a minute has its threshold lowered by this factor,
# since the smaller blinks are there too.
_PRONE, _PRONE_HOPS, _WARY = 3.0, 1500, 0.75
# Beside a channel that is over its limit, another one counts from this share of that deflection.
_NEAR = 0.6
# A channel is masked along with an artefact in several others from this many SD on.
_TOUCHED = 3.0
# Such artefacts count as locked to the stimulus at this z, and until there are enough to tell.
_LOCKED, _PRESUMED, _USUAL_HOPS = 3.0, 4, 1500
# Within the margin, an artefact lasts while the channel is this many SD from its earlier level.
_ASTRAY = 1.5
# Noise alone peaks this high within a lag window. What exceeds it after a stimulus is a response.
_NOISE_PEAK = 1.6
_ALLOWANCE = 2.5
# A deflection of a size that brains reach needs only a clear one after half of the stimuli.
_CLEAR_PEAK, _WIDE_ALLOWANCE = 3.0, 5.0
# One like a blink needs this many stimuli, with responses whose SD is at most this share of their
# size, apart from this many SD of noise.
_ENOUGH_ALIKE, _ALIKE, _NOISE_ALIKE = 12, 0.1, 1.4
_MOST_COMPARED, _LEAST_SPAN = 40, 125
# While that is unknown, a deflection of unknown unit passes up to this many times the threshold.
_MODEST = 3.0
# On both sides, 80 ms from its top, a blink still has this share of its height.
_BROAD = 0.25

MEASURED, JUDGED, RELEASED, BLOCKS, LEADER, SHARED_UNTIL, N_SHARED, LOCKED = range(8)
N_COUNTS = 8
SQUARES, FILLED, SCALE, LOWEST, BEFORE, ENDS, JOINED, TOP, BUSY, EPISODES = range(10)
FIRST, LEVEL, SHIFT, EASE, WAS = range(10, 15)
N_VALUES = 15

# Only `advance` is called from Python. Sparing the others their wrappers shortens the first fit.
_inner = njit(no_cpython_wrapper=True, no_cfunc_wrapper=True)


class Judge(NamedTuple):
    """The settings and the state of the kernels, for n channels and some features.

    Attributes:
        window: The hops in which a response follows its stimulus.
        n_brain: The channels that are judged. Any after them are nuisance regressors, which would
            still hold a blink that a masked channel has lost. So with those, an artefact in several
            channels always costs whole rows, and they are bridged too.
        types: (n,) numbers the channel types.
        largest: (n,) what a brain's response hardly reaches, in the channel's unit. It is NaN if
            unknown, and infinite inside the skull.
        counts: The hops MEASURED, JUDGED and RELEASED so far, and the BLOCKS. Of artefacts that
            several channels share: the LEADER and the end of the latest, their number, and whether
            they are LOCKED to the stimulus.
        values: (N_VALUES, n). For each channel: the SQUARES of the present block, the blocks
            FILLED, its SCALE, the FIRST and the LOWEST so far; of its latest artefact, the level
            BEFORE, the hop at which it ENDS, and its TOP in SD; the hop until which it has JOINED
            the leader; how BUSY it has been, and its EPISODES; and for bridging, its LEVEL, the
            lasting SHIFT, the fading EASE, and whether it WAS masked.
        lengths, ages: (RECENT,) each hop's rows, and the hops before it in its stretch.
        means, sizes: (RECENT, n + n_features), of the hops and of their deflections.
        faults, masks: (RECENT, n) the hops that dropped out, and those that are left out.
        blocks, ranked: (n, N_BLOCKS) the RMS of the latest blocks, in order of time and of size.
        drives: (n_features, n_hops) the sizes of the features' deflections, minutes back.
        history: (n_hops, n) the same for the channels.
        locks: (n_features, n_lags) the sum of the drives before the artefacts that channels share.
    """

    threshold: float
    window: int
    n_brain: int
    types: Array
    largest: Array
    counts: Array
    values: Array
    lengths: Array
    ages: Array
    means: Array
    sizes: Array
    faults: Array
    masks: Array
    blocks: Array
    ranked: Array
    drives: Array
    history: Array
    locks: Array

    @classmethod
    def of(cls, rows: Stream, n_brain: int, n_features: int, threshold: float, window: int) -> Self:
        """One that has seen nothing yet of `rows`: the channels, then any nuisance regressors."""
        n = rows.n_channels
        n_hops = int(np.clip(_HISTORY_VALUES // n, _LEAST_HOPS, _HISTORY_HOPS))
        kinds = zip(rows.ch_types, rows.units, strict=True)
        inside = np.isin(rows.ch_types, _INTRACRANIAL)
        return cls(
            threshold=threshold,
            window=window,
            n_brain=n_brain,
            types=np.unique(rows.ch_types, return_inverse=True)[1],
            largest=np.where(inside, np.inf, [_LARGEST.get(kind, np.nan) for kind in kinds]),
            counts=np.zeros(N_COUNTS, np.int64),
            values=np.zeros((N_VALUES, n)),
            lengths=np.zeros(RECENT, np.int64),
            ages=np.zeros(RECENT, np.int64),
            means=np.zeros((RECENT, n + n_features)),
            sizes=np.zeros((RECENT, n + n_features)),
            faults=np.zeros((RECENT, n), bool),
            masks=np.zeros((RECENT, n), bool),
            blocks=np.zeros((n, N_BLOCKS)),
            ranked=np.zeros((n, N_BLOCKS)),
            drives=np.zeros((n_features, n_hops), np.float32),
            history=np.zeros((n_hops, n), np.float32),
            locks=np.zeros((n_features, window + MARGIN)),
        )


@njit(cache=True, nogil=True)
def advance(
    judge: Judge,
    rows: Array,
    edges: Array,
    fresh: bool,
    faults: Array,
    n_watched: int,
    final: bool,
    masked: Array,
) -> tuple[int, bool]:
    """Take new hops; return how many rows this releases, and whether any of them is masked.

    Args:
        rows: All that are not yet released: the channels, the features and any other columns.
            The released ones are bridged in place.
        edges: Where the new hops begin among the rows, and where the last one ends.
        fresh: Whether the first of them begins a stretch.
        faults: (n_hops, n) the channels that dropped out.
        n_watched: From this new hop on, deflections are signal.
        final: No more will come, so release all.
        masked: False throughout. It gets the masks of the released rows.
    """
    counts, done, any_masked = judge.counts, 0, False
    for i in range(len(edges) - 1 + final):
        ending = i == len(edges) - 1
        if not ending:
            _measure(judge, rows[edges[i] : edges[i + 1]], fresh and i == 0, faults[i])
        if ending or counts[MEASURED] >= OPENING:
            while counts[JUDGED] < counts[MEASURED] - AHEAD * (not ending):
                _judge(judge, i < n_watched)
            while counts[RELEASED] < counts[JUDGED] - MARGIN * (not ending):
                any_masked |= bool(judge.masks[counts[RELEASED] % RECENT].any())
                done += _release(judge, rows[done:], masked[done:])
    return done, any_masked


@_inner
def _measure(judge: Judge, rows: Array, fresh: bool, faults: Array) -> None:
    """Sums are of differences, so that a flat channel has a deflection of exactly 0."""
    hop, n = judge.counts[MEASURED], len(faults)
    at, age = hop % RECENT, 0 if fresh else judge.ages[(hop - 1) % RECENT] + 1
    judge.lengths[at], judge.ages[at], judge.counts[MEASURED] = len(rows), age, hop + 1
    mean, size, n_earlier = judge.means[at], judge.sizes[at], min(age, _BASELINE)
    mean[:] = size[:] = 0
    for t in range(1, len(rows)):
        for c in range(len(mean)):
            mean[c] += rows[t, c] - rows[0, c]
    for c in range(len(mean)):
        mean[c] = rows[0, c] + mean[c] / len(rows)
    for k in range(1, n_earlier + 1):
        earlier = judge.means[(hop - k) % RECENT]
        for c in range(len(mean)):
            size[c] += mean[c] - earlier[c]
    for c in range(len(mean)):
        size[c] = abs(size[c]) / max(n_earlier, 1)
    place, squares = hop % len(judge.history), judge.values[SQUARES]
    for f in range(len(judge.drives)):
        judge.drives[f, place] = size[n + f]
    kept, own = judge.history[place], judge.faults[at]
    for c in range(n):
        own[c], kept[c] = faults[c], size[c]
        squares[c] += math.nan if faults[c] else size[c] ** 2
    if (hop + 1) % BLOCK == 0:
        _rescale(judge)


@_inner
def _rescale(judge: Judge) -> None:
    """Close a block. Blocks in which a channel was flat or dropped out say nothing of its scale."""
    values, n = judge.values, len(judge.types)
    judge.counts[BLOCKS] += 1
    logs = np.zeros((2, n))
    for c in range(n):
        rms, ranked = math.sqrt(values[SQUARES, c] / BLOCK), judge.ranked[c]
        values[SQUARES, c], filled = 0, int(values[FILLED, c])
        if rms > 0:
            i = min(filled, N_BLOCKS - 1)
            while filled >= N_BLOCKS and ranked[i] != judge.blocks[c, filled % N_BLOCKS]:
                i -= 1  # the oldest makes room
            while i < min(filled, N_BLOCKS - 1) and ranked[i + 1] < rms:
                ranked[i], i = ranked[i + 1], i + 1
            while i > 0 and ranked[i - 1] > rms:
                ranked[i], i = ranked[i - 1], i - 1
            ranked[i] = judge.blocks[c, filled % N_BLOCKS] = rms
            values[FILLED, c] = filled = filled + 1
        if filled >= 2:
            kept = min(filled, N_BLOCKS)
            # A scale from few blocks may be too low, and is raised to match.
            quiet = min(ranked[(kept - 2) // 4], _ABOVE_QUIETEST * ranked[kept // 10])
            scale = quiet / _QUIET * (1 + 3 / kept)
            values[SCALE, c] = scale = max(scale, _FINEST * ranked[kept - 1 - kept // 8])
            if filled * BLOCK <= OPENING:
                values[FIRST, c] = values[LOWEST, c] = scale
            values[LOWEST, c] = min(values[LOWEST, c], scale)
            logs[0, judge.types[c]] += math.log(scale)
            logs[1, judge.types[c]] += 1
    for c in range(n):
        usual = math.exp(logs[0, judge.types[c]] / max(logs[1, judge.types[c]], 1))
        values[SCALE, c] = min(values[SCALE, c], _GROWTH * max(values[LOWEST, c], usual))


@_inner
def _judge(judge: Judge, watching: bool) -> None:
    """Mask the channels that are beyond their limits, and all channels if several are.

    What several channels show is also in the others, only smaller.
    """
    hop, values, n = judge.counts[JUDGED], judge.values, len(judge.types)
    at, judge.counts[JUDGED] = hop % RECENT, hop + 1
    size, mean, faults = judge.sizes[at], judge.means[at], judge.faults[at]
    over, doubtful, limits = np.zeros(n, np.bool_), np.zeros(n, np.bool_), np.empty(n)
    blink = suspect = False
    for c in range(judge.n_brain if watching and judge.counts[BLOCKS] >= 2 else 0):
        wary = _WARY if values[EPISODES, c] > _PRONE else 1.0
        limits[c] = judge.threshold * wary * values[SCALE, c]
        if limits[c] == 0 and judge.largest[c] > 0:  # it has been flat so far
            limits[c] = judge.largest[c]
        # The end of a blink is a deflection too, but only takes the channel back to where it was.
        back = hop < values[ENDS, c] and abs(mean[c] - values[BEFORE, c]) <= limits[c]
        over[c] = size[c] > limits[c] and not back and not faults[c]
        if over[c]:
            height = _broad_height(judge, hop, c)
            blink = blink or height > judge.largest[c]
            suspect = suspect or (math.isnan(judge.largest[c]) and height > limits[c])
    beyond = over.copy()
    if over.any():
        _excuse(judge, hop, blink, suspect, limits, over, doubtful)
    _spread(judge, hop, beyond, over, doubtful)
    doubt = False
    for c in range(n):
        doubt = doubt or (doubtful[c] and values[BUSY, c] < _RESTLESS)
    before = judge.means[(hop - min(judge.ages[at], MARGIN)) % RECENT]
    for c in range(n):
        if faults[c]:
            _mask(judge, hop - MARGIN, hop + MARGIN, c)
        if over[c]:
            if hop >= values[ENDS, c]:
                values[BEFORE, c] = before[c]
            values[ENDS, c] = hop + MARGIN
            _mask_around(judge, hop, c)
        elif hop < values[ENDS, c] and _is_astray(judge, hop, c):
            _mask_around(judge, hop, c)
        # If it was a response after all, only leaving out whole rows keeps the fit exact, and
        # the filtered stimulus rings on for a while.
        if doubt:
            _mask(judge, hop - MARGIN, hop + 4 * MARGIN, c)


@_inner
def _mask_around(judge: Judge, hop: int, c: int) -> None:
    """From where the channel left its level, with a hop to spare on either side.

    The faintest rest of an artefact that follows the stimulus would add up, so that gets more.
    """
    spare = 1 + 2 * judge.counts[LOCKED] * (c == judge.counts[LEADER])
    first, last = hop - 1, hop + spare
    while first > hop - MARGIN and _is_astray(judge, first, c):
        first -= 1
    first = max(first + 1 - spare, hop - MARGIN)
    _mask(judge, first, last, c)
    for other in range(len(judge.types) * (c == judge.counts[LEADER])):
        if hop < judge.values[JOINED, other]:
            _mask(judge, first, last, other)


@_inner
def _is_astray(judge: Judge, hop: int, c: int) -> bool:
    """Whether a hop near an artefact is still away from the level before it."""
    away = abs(judge.means[hop % RECENT, c] - judge.values[BEFORE, c])
    return away > _ASTRAY * judge.values[SCALE, c]


@_inner
def _mask(judge: Judge, first: int, last: int, c: int) -> None:
    for hop in range(max(first, judge.counts[RELEASED]), last + 1):
        judge.masks[hop % RECENT, c] = True


@_inner
def _spread(judge: Judge, hop: int, beyond: Array, over: Array, doubtful: Array) -> None:
    """If several channels show an artefact, have others follow the mask of the one that leads.

    It is in many more channels than pass their limits. Below those it only adds a little noise,
    unless such artefacts follow the stimulus: then they would pass for a response, so all follow.

    Args:
        beyond, over: The channels beyond their limits, before and after responses were excused.
    """
    values, size, n = judge.values, judge.sizes[hop % RECENT], judge.n_brain
    leader, strongest, lowest, n_living, n_over, n_votes = -1, 0.0, math.inf, 0, 0, 0
    for c in range(n):
        values[BUSY, c] += (over[c] - values[BUSY, c]) / _RESTLESS_HOPS
        values[EPISODES, c] -= values[EPISODES, c] / _PRONE_HOPS
        n_living += values[SCALE, c] > 0
        if over[c] and values[SCALE, c] > 0:
            z, begins = size[c] / values[SCALE, c], hop >= values[ENDS, c]
            values[EPISODES, c] += begins and not doubtful[c]
            values[TOP, c] = max(values[TOP, c] * (not begins), z)
            n_over, calm = n_over + 1, values[BUSY, c] < _RESTLESS
            if calm:
                n_votes, lowest = n_votes + 1, min(lowest, values[TOP, c])
            if (z := z + calm * 1e9) > strongest:
                leader, strongest = c, z
    for c in range(n if n_votes else 0):
        near = size[c] > _NEAR * max(lowest, judge.threshold) * values[SCALE, c] > 0
        n_votes += near and not beyond[c] and values[BUSY, c] < _RESTLESS
    most = 2 * n_over > max(n_living, 1)
    if not most and n_votes < max(n_living // 50, 2):
        return
    if hop >= judge.counts[SHARED_UNTIL]:
        _count_shared(judge, hop)
    judge.counts[LEADER], judge.counts[SHARED_UNTIL] = leader, hop + MARGIN
    everywhere = most or len(over) > n or judge.counts[LOCKED] > 0
    for c in range(len(over)):
        if everywhere or size[c] > _TOUCHED * values[SCALE, c]:
            values[JOINED, c] = hop + MARGIN


@_inner
def _count_shared(judge: Judge, hop: int) -> None:
    """Add what the stimulus did before a shared artefact, in SD of what it usually does."""
    n_hops, n = len(judge.history), min(judge.counts[MEASURED], _USUAL_HOPS, len(judge.history))
    judge.counts[N_SHARED] += 1
    strongest, near = 0.0, np.zeros(n)
    for f in range(len(judge.drives)):
        drives, newest, total, squares = judge.drives[f], judge.counts[MEASURED] - 1, 0.0, 0.0
        for k in range(n):  # three hops at a time, since blinks come with some jitter
            near[k] = drives[(newest - k) % n_hops]
            for h in range(max(newest - k - 2, 0), newest - k):
                near[k] = max(near[k], drives[h % n_hops])
            total, squares = total + near[k], squares + near[k] ** 2
        spread = math.sqrt(max(squares / n - (total / n) ** 2, 0))
        for lag in range(judge.locks.shape[1] * (spread > 0)):
            if newest - hop + lag < n:
                judge.locks[f, lag] += (near[newest - hop + lag] - total / n) / spread
            strongest = max(strongest, judge.locks[f, lag])
    count = judge.counts[N_SHARED]
    judge.counts[LOCKED] = count <= _PRESUMED or strongest > _LOCKED * math.sqrt(count)


@_inner
def _broad_height(judge: Judge, hop: int, c: int) -> float:
    """The height of a wave as broad as a blink, if this is its top; otherwise 0."""
    if judge.ages[hop % RECENT] < MARGIN or hop + AHEAD >= judge.counts[MEASURED]:
        return 0.0
    level = judge.means[(hop - MARGIN) % RECENT, c]
    top = judge.means[hop % RECENT, c] - level
    early = judge.means[(hop - AHEAD) % RECENT, c] - level
    late = judge.means[(hop + AHEAD) % RECENT, c] - level
    return abs(top) * (min(early * top, late * top) > _BROAD * top**2)


@_inner
def _excuse(
    judge: Judge, hop: int, blink: bool, suspect: bool, limits: Array, over: Array, doubtful: Array
) -> None:
    """Clear the channels that respond so strongly to nine in ten stimuli like the present one.

    A large deflection is `doubtful` while such stimuli have been too few to tell. One that has the
    shape and the size of a `blink` must follow every single stimulus, and always alike. So must one
    that is `suspect`, as it has that shape and its unit is unknown, though it may vary.
    """
    n_hops, size, scale = len(judge.history), judge.sizes[hop % RECENT], judge.values[SCALE]
    ends, ratios = np.empty(_MOST_COMPARED, np.int64), np.empty(_MOST_COMPARED)
    strongest, highest = 0, 0.0
    for c in range(len(over)):
        z = over[c] * size[c] / max(scale[c], 1e-300)
        if z > highest:
            strongest, highest = c, z
    for drives in judge.drives:
        drive = 0.0
        for h in range(max(hop - judge.window - 2 * MARGIN, 0), hop + AHEAD + 1):
            drive = max(drive, drives[h % n_hops] * (h < judge.counts[MEASURED]))
        if drive == 0:
            continue
        n, span = _compare(judge, hop, drives, drive, ends, ratios)
        if blink and not _are_alike(judge, strongest, ends[:n]):
            continue
        few = n < (_ENOUGH_ALIKE if blink else 2) or span < _LEAST_SPAN
        for c in range(len(over)):
            if not over[c]:
                continue
            largest, excess = judge.largest[c], size[c] - limits[c]
            large = blink or size[c] > (largest if largest < math.inf else _MODEST * limits[c])
            spare = 0 if blink or suspect else (n + (3 if large else 7)) // 10
            unclear = n // 2 if size[c] <= largest and not (blink or suspect) else -1
            for i in range(n):
                peak = 0.0
                for h in range(max(ends[i] - judge.window + 1, 0), ends[i] + 1):
                    peak = max(peak, judge.history[h % n_hops, c])
                peak *= ratios[i]
                spare -= peak - _NOISE_PEAK * scale[c] < excess / _ALLOWANCE
                unclear -= peak - _CLEAR_PEAK * scale[c] < excess / _WIDE_ALLOWANCE
                if max(spare, unclear) < 0:
                    break
            if max(spare, unclear) >= 0:
                over[c] = doubtful[c] = large and few
        if not over.any():
            return


@_inner
def _are_alike(judge: Judge, c: int, ends: Array) -> bool:
    """Whether, at the lag of their peak, earlier responses differ by little more than noise."""
    highest = spread = 0.0
    for back in range(judge.window * (len(ends) > 0)):
        mean = power = 0.0
        for end in ends:
            size = float(judge.history[max(end - back, 0) % len(judge.history), c])
            mean, power = mean + size / len(ends), power + size**2 / len(ends)
        if mean > highest:
            highest, spread = mean, math.sqrt(max(power - mean**2, 0))
    return spread <= math.hypot(_ALIKE * highest, _NOISE_ALIKE * judge.values[SCALE, c])


@_inner
def _compare(
    judge: Judge, hop: int, drives: Array, drive: float, ends: Array, ratios: Array
) -> tuple[int, int]:
    """Find other peaks of a feature that are about as large, ever more sparsely back in time.

    Returns:
        How many there are, and how many hops back they reach.
    """
    n_hops, newest, n, span = len(drives), judge.counts[MEASURED] - 1, 0, 0
    h = newest - judge.window + AHEAD
    while h > max(newest - n_hops + 1 + AHEAD, 0) and n < len(ends):
        own, end = drives[h % n_hops], h + judge.window - AHEAD
        apart = end < hop - MARGIN or h > hop + MARGIN
        if (
            3 * own >= drive
            and apart
            and drives[(h - 1) % n_hops] < own >= drives[(h + 1) % n_hops]
        ):
            ends[n], ratios[n], n, span = end, max(drive / own, 1.0), n + 1, hop - h
            h -= max(span, 0) // 8
        h -= 1
    return n, span


@_inner
def _release(judge: Judge, rows: Array, masked: Array) -> int:
    """Hold masked channels at their level, and join them up again without a step.

    So no later filter rings. A jump is taken out for good, and a small step fades in a second.
    """
    hop, values = judge.counts[RELEASED], judge.values
    at, judge.counts[RELEASED] = hop % RECENT, hop + 1
    mean, mask = judge.means[at], judge.masks[at]
    level, shift, ease, was = values[LEVEL], values[SHIFT], values[EASE], values[WAS]
    for c in range(len(mask)):
        if not judge.ages[at]:
            level[c], shift[c], ease[c] = mean[c], 0, 0
        elif was[c] and not mask[c]:
            total, k = 0.0, 1
            while k < 4 and hop + k < judge.counts[MEASURED] and judge.ages[(hop + k) % RECENT]:
                if judge.masks[(hop + k) % RECENT, c]:
                    break
                total, k = total + judge.means[(hop + k) % RECENT, c] - mean[c], k + 1
            ease[c] = level[c] - (mean[c] + total / k + shift[c])
            if abs(ease[c]) > judge.threshold * values[SCALE, c]:
                shift[c], ease[c] = shift[c] + ease[c], 0
        was[c] = mask[c]
        ease[c] *= (1 - HOP_SECONDS) * (abs(ease[c]) > 1e-3 * values[SCALE, c])
        if not mask[c]:
            level[c] += 0.35 * (mean[c] + shift[c] + ease[c] - level[c])
    length = int(judge.lengths[at])
    for c in range(len(mask)):
        if mask[c]:
            for t in range(length):
                rows[t, c], masked[t, c] = level[c], True
        elif shift[c] or ease[c]:
            for t in range(length):
                rows[t, c] += shift[c] + ease[c]
    mask[:] = False
    return length
