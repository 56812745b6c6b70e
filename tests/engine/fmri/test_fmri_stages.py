import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, signal, stats
from scipy.spatial.transform import Rotation
from streaming import drive, pieces, run, signal_stream, table

from neurill.engine import fmri
from neurill.engine.frontend import Frontend
from neurill.engine.geometry import Grid
from neurill.engine.models.estimators import Encoder
from neurill.engine.pipeline import Feature, Pipeline
from neurill.engine.stages import Impulses
from neurill.engine.streams import Chunk, Stream
from neurill.sources.nifti import read_volume
from neurill.sources.simulations.bold import simulate_bold

REGIONS = signal_stream(0.5, 4)
DATA = np.random.default_rng(0).standard_normal((150, 4)).cumsum(axis=0) + 1e4


def volumes(shape, affine=None, **fields):
    grid = Grid(shape, np.eye(4) if affine is None else affine, **fields)
    return Stream("bold", 0.5, grid.names(), grid=grid)


def test_places_survive_picking_and_json():
    picked = volumes((12, 3, 4)).pick([143, 0, 13])
    restored = Stream(**json.loads(json.dumps(picked.to_dict())))
    assert restored == picked and restored.ch_types == ("bold",) * 3
    assert restored.voxels.tolist() == [[11, 2, 3], [0, 0, 0], [1, 1, 0]]


@pytest.mark.parametrize(("dtype", "tolerance"), [("f8", 1e-8), ("f4", 1e-4)])
def test_detrending_equals_scipy_up_to_the_edges(dtype, tolerance):
    data = DATA.astype(dtype)
    got, exact = run(fmri.Detrend(), REGIONS, data, 13), data.astype(float)
    assert got.dtype == dtype
    assert_allclose(got, exact - signal.savgol_filter(exact, 61, 2, axis=0), atol=tolerance)


@pytest.mark.parametrize("row", [5, 60, 149])
def test_causal_detrending_is_the_residual_of_a_trailing_fit(row):
    past = DATA[max(row - 60, 0) : row + 1]
    fitted = np.polyfit(np.arange(1 - len(past), 1), past, 2)[-1]
    assert_allclose(
        run(fmri.Detrend(causal=True), REGIONS, DATA)[row], past[-1] - fitted, atol=1e-7
    )


@pytest.mark.parametrize(("row", "start", "reach"), [(2, 0, 59), (70, 40, 31), (149, 89, 61)])
def test_tapered_detrending_is_the_residual_of_a_weighted_line(row, start, reach):
    lags = np.arange(start, start + 61) - row
    fitted = np.polyfit(lags, DATA[row + lags], 1, w=np.cos(np.pi / 2 * lags / reach))[-1]
    got = run(fmri.Detrend(order=1, taper=True), REGIONS, DATA, 13)[row]
    assert_allclose(got, DATA[row] - fitted, atol=1e-7)


def test_a_run_is_trimmed_and_scored_as_a_whole_across_a_gap():
    data = DATA.copy()
    data[70], data[:, 3] = np.nan, 7.1
    data[70, 0] = np.nan
    trimmed = drive(fmri.Trim().bind(REGIONS), pieces(REGIONS, data, 7))
    rows, kept = table(drive(fmri.ZScore().bind(REGIONS), trimmed)), np.r_[10:70, 71:140]
    assert_array_equal(rows[:, 2], 2.0 * kept)
    assert_allclose(rows[:, 3:6], stats.zscore(data[kept, :3]), atol=1e-9)
    assert not rows[:, 6].any()


def test_slices_are_moved_to_the_start_of_their_volume():
    times, t = np.array([0, 1.0, 0.5, 1.5]), 2.0 * np.arange(60)[:, None]
    got = run(fmri.SliceTiming(), volumes((1, 1, 4), slice_times=times), np.sin((t + times) / 4))
    assert np.abs(got - np.sin(t / 4))[3:-3].max() < 0.02


def test_a_mask_is_matched_in_space_or_refused():
    stream, mask = volumes((5, 4, 3)), np.zeros((5, 4, 3))
    mask[1, 2, 0] = 1
    flipped = np.diag([-1.0, 1, 1, 1])
    flipped[0, 3] = 4
    assert fmri.Mask.of(fmri.Volume(mask, flipped)).bind(stream).stream.ch_names == ("v3_2_0",)
    for shift, message in [(4.5, "do not coincide"), (-1, "None of the mask")]:
        flipped[0, 3] = shift
        with pytest.raises(ValueError, match=message):
            fmri.Mask.of(fmri.Volume(mask, flipped)).bind(stream)


def moved(volume, pose):
    """The head after this motion, by SciPy's splines."""
    data, affine = volume
    centre, turn = affine @ [*(np.array(data.shape) - 1) / 2, 1], Rotation.from_rotvec(pose[3:])
    motion = np.eye(4)
    motion[:3, :3], motion[:3, 3] = turn.as_matrix(), pose[:3] + centre[:3] - turn.apply(centre[:3])
    onto = np.linalg.inv(motion @ affine) @ affine
    return ndimage.affine_transform(data, onto, order=3, mode="nearest").ravel("F")


@pytest.mark.parametrize("kind", ["mosaic", "enhanced"])
def test_planted_motion_comes_back(data, kind):
    volume, rng = read_volume(data / "dicom" / kind), np.random.default_rng(0)
    poses = rng.uniform(-1, 1, (6, 6)) * ([3] * 3 + [np.radians(3)] * 3)
    poses *= np.array([0, 0.1, 0.3, 1, 1, 2])[:, None]
    rows = np.array([moved(volume, pose) for pose in poses])
    noisy = rows * 1.02 + rng.normal(0, 10, rows.shape)
    out = run(fmri.Realign.to(volume), volumes(volume.data.shape, volume.affine), noisy)
    errors = np.abs(out[:, -7:-1] - poses)
    print(kind, errors[:, :3].max(), np.degrees(errors[:, 3:].max()))
    assert errors[:, :3].max() < 0.1 and np.degrees(errors[:, 3:].max()) < 0.1
    steps = np.abs(np.diff(poses, axis=0)) @ [1, 1, 1, 50, 50, 50]
    assert_allclose(out[:, -1], [0, *steps], atol=0.3)
    assert np.corrcoef(out[3, :-7], rows[0])[0, 1] > 0.98 > np.corrcoef(rows[3], rows[0])[0, 1]


def test_another_days_slab_lands_on_the_template(data):
    volume = read_volume(data / "dicom" / "enhanced")
    elsewhere = volume.affine.copy()
    elsewhere[:3, 3] += [20, -30, 15]
    today = moved(volume, np.array([6, -8, 4, 0.1, 0.02, -0.05]))[None]
    processor = fmri.Realign.to(volume).bind(volumes(volume.data.shape, elsewhere))
    out = processor.push(Chunk.regular(today, 0.5))[0].data[0]
    assert_allclose(processor.stream.grid.matrix, volume.affine)
    assert_allclose(out[-7:-4], [26, -38, 19], atol=0.2)
    assert np.corrcoef(out[:-7], volume.data.ravel("F"))[0, 1] > 0.95


def test_a_blank_volume_is_reported():
    response = simulate_bold(duration=20).run.response
    rows, processor = response.read(0, 4).copy(), fmri.Realign().bind(response.stream)
    rows[2] = 0
    assert np.isfinite(processor.push(Chunk.regular(rows, 0.5))[0].data).all()
    assert processor.notes()[1].startswith("1 volumes could not be matched")


def test_volumes_without_contrast_are_not_tumbled_about_but_refused():
    rows = np.random.default_rng(0).normal(1000, 10, (60, 960))
    processor = fmri.Realign().bind(volumes((10, 12, 8)))
    out = processor.push(Chunk.regular(rows, 0.5))[0].data
    assert np.abs(out[:, -7:-4]).max() < 1.5 and np.abs(out[:, -4:-1]).max() < 0.2
    with pytest.raises(ValueError, match="realign=False"):
        processor.flush()


def test_the_default_steps_find_the_simulated_motion_and_regions():
    simulation = simulate_bold(duration=300)
    streams = {role: source.stream for role, source in simulation.run.sources.items()}
    bold = streams["response"]
    mask = fmri.brain_mask(fmri.Volume.of(bold, simulation.run.response.read(0, 1)[0]))
    stages = fmri.fmri_response_stages(bold, mask=mask)
    places = tuple(simulation.embeddings)[:10]
    pipeline = Pipeline(
        Encoder(*fmri.fmri_lags(0.5)),
        response=stages,
        features=[Feature("places", [Impulses(places)]), fmri.head_motion(stages)],
        nuisance=fmri.fmri_nuisance(streams, stages, motion=True),
    )
    assert Frontend(fmri.provisional(pipeline), streams).lookahead < 60
    front = Frontend(pipeline, streams)
    chunks = [c for d in simulation.run.deliveries(front.inputs) for c in front.push(*d)]
    y, x, nuisance = map(np.vstack, zip(*map(front.split, chunks + front.flush()), strict=True))
    assert nuisance.shape == (150, 6) and front.features.grid is None
    assert (np.abs(x[:, -7:-1] - simulation.motion) < [0.1] * 3 + [np.radians(0.1)] * 3).all()
    drive = x[:-2, :-7].sum(axis=1) + np.roll(x[:-2, :-7].sum(axis=1), 1)
    r = stats.zscore(drive) @ y[2:] / len(drive)
    regions = simulation.regions[bold.indices(front.response.ch_names)]
    assert r[regions == 0].mean() > 0.4 and abs(r[regions == -1].mean()) < 0.03
    assert (
        (simulation.regions >= 0).sum()
        == (regions >= 0).sum()
        < len(regions)
        < len(bold.ch_names) / 2
    )


def test_the_mean_of_realigned_runs_is_close_to_their_first_volume():
    response = simulate_bold(duration=20).run.response
    first = response.read(0, 1)[0]
    pose = np.array([4, 0, 0, 0, 0, 0.05])
    other = Chunk.regular(moved(fmri.Volume.of(response.stream, first), pose)[None], 0.5)
    mean = fmri.mean_volume(response.stream, [[Chunk.regular(first[None], 0.5)], [other]])
    assert (mean.data.ravel("F") - first).std() < 0.1 * (other.data[0] - first).std()
