import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from neurill.sources.opening import select

N, SFREQ = 5000, 256
KEPT = np.r_[:2000, 2200:N]
TIMES = KEPT / SFREQ


def signal_of(tmp_path, options=None, **columns):
    pd.DataFrame(columns).to_csv(tmp_path / "a.csv", index=False)
    (signal,), recording = select(tmp_path / "a.csv", role="response", **options or {})
    return signal, signal.read(0, signal.n_times)[:, 0], recording


@pytest.mark.parametrize(
    "stamps",
    [
        (pd.Timestamp("2024-03-01 23:59:55") + pd.to_timedelta(TIMES, "s")).astype(str),
        [
            (pd.Timestamp("2024-03-01T10:00+01:00") + pd.Timedelta(t, "s")).isoformat()
            for t in TIMES
        ],
        1.7e9 + TIMES,
        np.rint(1.7e12 + 1e3 * TIMES).astype(int),
        TIMES + np.random.default_rng(0).uniform(0, 0.008, len(KEPT)),
        KEPT // 10 * 10 / SFREQ,
    ],
    ids=["dates", "zones", "unix", "unix ms", "jitter", "bursts"],
)
def test_every_kind_of_stamp_gives_the_same_samples(tmp_path, stamps):
    signal, values, _ = signal_of(tmp_path, timestamp=stamps, Cz=KEPT)
    assert_allclose([signal.rate, signal.offset], [SFREQ, 0], atol=0.01)
    assert_array_equal(values, np.where(np.isin(np.arange(N), KEPT), np.arange(N), np.nan))


def test_a_changing_rate_is_interpolated_but_not_across_a_gap(tmp_path):
    times = np.r_[np.arange(0, 10, 0.01), np.arange(12, 22, 0.0125)]
    signal, values, recording = signal_of(tmp_path, time=times, x=np.sin(times))
    grid = np.arange(signal.n_times) / signal.rate
    expected = np.where((grid > 9.99) & (grid < 12), np.nan, np.sin(grid))
    assert_allclose(values, expected, atol=1e-4)
    assert "interpolated" in recording.notes[0]


def test_milliseconds_without_a_unit_are_not_taken_for_seconds(tmp_path):
    columns = {"time": 4 * KEPT, "Cz": KEPT}
    with pytest.raises(ValueError, match="--time-unit"):
        signal_of(tmp_path, **columns)
    assert signal_of(tmp_path, {"time_unit": "ms"}, **columns)[0].rate == 250


def test_a_column_of_markers_gives_events_and_a_slip_is_refused(tmp_path):
    _, _, recording = signal_of(tmp_path, time=TIMES, Cz=KEPT, note=np.where(KEPT == 512, "go", ""))
    events = recording.streams["events"][0].events
    assert (events.onsets.tolist(), events.labels) == ([2], ["go"])
    with pytest.raises(ValueError, match="line 7: 'oops'"):
        signal_of(tmp_path, time=TIMES, Cz=KEPT, Pz=np.where(KEPT == 5, "oops", "0.5"))
