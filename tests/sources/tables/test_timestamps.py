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
    with pytest.raises(ValueError, match="`time_unit"):
        signal_of(tmp_path, **columns)
    assert signal_of(tmp_path, {"time_unit": "ms"}, **columns)[0].rate == 250


def test_a_column_of_markers_gives_events_and_a_slip_is_refused(tmp_path):
    _, _, recording = signal_of(tmp_path, time=TIMES, Cz=KEPT, note=np.where(KEPT == 512, "go", ""))
    events = recording.streams["events"][0].events
    assert (events.onsets.tolist(), events.labels) == ([2], ["go"])
    with pytest.raises(ValueError, match="line 7: 'oops'"):
        signal_of(tmp_path, time=TIMES, Cz=KEPT, Pz=np.where(KEPT == 5, "oops", "0.5"))


def delays(kind, n):
    """Seconds by which each of n packets is late."""
    rng = np.random.default_rng(0)
    return {
        "slight": rng.uniform(0, 0.0024, n),
        "even": rng.uniform(0, 0.02, n),
        "tailed": rng.exponential(0.005, n),
        "rare": 0.2 * (np.arange(n) % 97 == 3),
        "last": 0.03 * (np.arange(n) % 50 == (n - 1) % 50),
    }[kind]


@pytest.mark.parametrize("lost", [0, 24, 480])
@pytest.mark.parametrize("kind", ["slight", "even", "tailed", "rare", "last"])
def test_late_packets_are_no_gaps_but_lost_ones_are(tmp_path, kind, lost):
    kept = np.r_[:3600, 3600 + lost : 7680]
    stamps = (1.5e9 + kept / SFREQ + delays(kind, 640)[kept // 12]).round(3)
    signal, values, recording = signal_of(tmp_path, timestamps=stamps, Cz=kept)
    assert (signal.stream.sfreq, signal.offset, recording.notes) == (SFREQ, 0, [])
    assert signal.rate == pytest.approx(SFREQ, rel=1e-4)
    assert_array_equal(values, np.where(np.isin(np.arange(7680), kept), np.arange(7680), np.nan))


def test_a_real_headset_keeps_its_samples_and_its_drift(data):
    path = data / "muse_erp" / "original_visualP300_sub-01_ses-1_run-1.csv"
    (signal,), _ = select(path, role="response")
    assert (signal.stream.sfreq, signal.rate) == (256, pytest.approx(256.028, abs=1e-3))
    assert_array_equal(signal.read(0, 99_999)[:, 0], pd.read_csv(path)["TP9"])


def test_truly_uneven_times_are_interpolated_but_codes_are_not(tmp_path):
    times = np.cumsum(np.random.default_rng(0).uniform(0.003, 0.017, N))
    codes = 5 * (np.arange(N) % 100 == 50)
    signal, values, _ = signal_of(tmp_path, time=times, x=np.sin(times), Marker=codes)
    assert_allclose(values, np.sin(times[0] + np.arange(signal.n_times) / signal.rate), atol=1e-4)
    placed = signal.read(0, signal.n_times)[:, 1]
    assert set(placed) == {0, 5} and (np.diff(placed) > 0).sum() == 50


def test_a_time_of_day_runs_on_past_midnight(tmp_path):
    stamps = pd.Timestamp("2024-03-01 23:59:55") + pd.to_timedelta(np.arange(N) / SFREQ, "s")
    _, values, _ = signal_of(tmp_path, time=stamps.strftime("%H:%M:%S.%f"), Cz=np.arange(N))
    assert_array_equal(values, np.arange(N))
