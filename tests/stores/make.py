"""Write the stores of the current format from simulations: `python tests/stores/make.py`.

Those of a released format are never written again. A new format gets a folder of its own.
"""

import json
import runpy
import subprocess
import sys
import tempfile
import zipfile
from contextlib import chdir
from pathlib import Path

import nibabel
import numpy as np

TESTS = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(TESTS))

from loopback import started  # noqa: E402

from neurill.engine import Boosting, Decoder, Encoder, Ridge, layout  # noqa: E402
from neurill.engine.fmri import to_grid  # noqa: E402
from neurill.engine.models.solvers.warm_start import WarmStart  # noqa: E402
from neurill.engine.pipeline.description import describe  # noqa: E402
from neurill.engine.references import arrays_in  # noqa: E402
from neurill.sources import (  # noqa: E402
    CategoryStudy,
    load_word_decoder,
    simulate_bold,
    simulate_meg,
    simulate_nouns,
)

NEURILL = "-m", "neurill.cli"
printed = {}


def make(name, command):
    """Run a command that writes NAME.zarr, and keep the figures that it prints."""
    words = [*command.split(), "--out", f"{name}.zarr", *["--json"] * ("import" not in command)]
    done = subprocess.run([sys.executable, *NEURILL, *words], stdout=subprocess.PIPE, check=True)
    figures = json.loads(done.stdout or "{}")
    printed[name] = {key: figures[key] for key in ("channels", "r", "accuracy") if key in figures}


def write_events(path, events):
    rows = zip(events.onsets, events.durations, events.labels, strict=True)
    lines = [f"{onset}\t{length}\t{label}\t{len(label)}\n" for onset, length, label in rows]
    Path(path).write_text("onset\tduration\ttrial_type\tletters\n" + "".join(lines))


def meg():
    simulation = simulate_meg(48, n_channels=2, sfreq=20, follows="onsets", density=2, noise=0.3)
    simulation.save(".")
    write_events("tones.tsv", simulation.scene.tones.shifted(simulation.onsets[0]))
    model = "--tmin 0 --tmax 0.2 --band 1 8 --response recording.zarr"
    make("recording", "import meg_raw.fif tones.tsv")
    make("encoder", f"fit {model} --stimulus scene.wav --stimulus-start 1s --nuisance stim")
    make(
        "decoder",
        f"fit {model} --stimulus scene.wav --stimulus-start 1s --backward --solver boosting",
    )
    # Any faster, and a busy machine has no model to predict with before the recording ends.
    with started(*NEURILL, "play", "recording.zarr"):
        streams = "--response lsl:signal --stimulus lsl:events --timeout 60 --duration 49"
        make("live", f"live {streams} --tmin 0 --tmax 0.2 --band 1 8 --solver ridge --no-gui")
    make("stamped", "import live.zarr")


def fmri():
    study = CategoryStudy(n_subjects=1, n_runs=3, n_items=2, shape=(12, 6, 2), effect=4)
    affine = study.stream.grid.matrix
    for run, (events, chunk) in enumerate(study.runs(0), 1):
        image = nibabel.Nifti1Image(to_grid(study.stream, chunk.data.T.round()), affine)
        image.header.set_zooms((*image.header.get_zooms()[:3], 3))
        image.to_filename(f"run{run}.nii")
        write_events(f"run{run}.tsv", events)
    mask = to_grid(study.stream, study.planted[0])
    nibabel.Nifti1Image(mask, affine).to_filename("mask.nii")
    labels, rng = sorted(set(events.labels)), np.random.default_rng(0)
    labels += [f"unused{i}" for i in range(70)]  # so many that the words go into an array too
    np.savez("vectors.npz", words=labels, vectors=rng.normal(size=(len(labels), 3)))
    runs = "--response run1.nii run2.nii --stimulus run1.tsv run2.tsv --mask mask.nii"
    make("voxels", f"fit {runs} --embeddings vectors.npz")
    make("categories", f"categories {runs}")
    scan = "live --stimulus run3.tsv --duration 225 --no-gui --response"
    for name, model in [("scan", "voxels.zarr --freeze"), ("guesses", "categories.zarr")]:
        Path(name).mkdir()
        subprocess.run(
            [sys.executable, *NEURILL, "play", "run3.nii", "--folder", name, "--speed", "max"],
            check=True,
        )
        make(name, f"{scan} {name}:1 --model {model}")


def motion():
    story = simulate_bold(duration=300)
    bold, grid = story.run.response, story.run.response.stream.grid
    mask = np.cumsum(story.regions == 0) <= 4
    for name, values in [
        ("story", bold.read(0, bold.n_times).T),
        ("few", mask & (story.regions == 0)),
    ]:
        nibabel.Nifti1Image(to_grid(bold.stream, values), grid.matrix).to_filename(f"{name}.nii")
    write_events("story.tsv", story.run.sources["stimulus"].events)
    files = "--response story.nii --tr 2 --stimulus story.tsv --mask few.nii"
    make("moved", f"fit {files} --features rate --realign --regress-motion")


def nouns():
    study = simulate_nouns(n_words=8, n_voxels=27, n_repeats=2, n_dimensions=4, noise=0.1)
    trials, vectors = study.subjects["P1"], study.embeddings["usage"]
    np.savez("P1.npz", X=trials.patterns, words=trials.words, coordinates=trials.coordinates)
    np.savez("usage.npz", words=[*vectors], vectors=[*vectors.values()])
    make("words", "words P1.npz --embeddings usage.npz")
    printed["words"] = load_word_decoder("words.zarr")[0].predict(trials.patterns[0]).tolist()


def settings():
    """Every stage, solver and model, as a store describes it."""
    files = sorted((TESTS / "engine" / "stages").glob("examples_*.py"))
    stages = [case[0] for file in files for case in runpy.run_path(str(file))["EXAMPLES"]]
    solvers = Ridge([1.0, 2.0]), Boosting(), WarmStart(np.ones((8, 1, 11)))
    models = [Decoder(0, 0.1), *(Encoder(0, 0.1, solver=solver) for solver in solvers)]
    return {
        "stages": describe([*{type(stage): stage for stage in reversed(stages)}.values()]),
        "models": describe(models),
    }


def main():
    folder = TESTS / "stores" / f"format{layout.FORMAT_VERSION}"
    folder.mkdir()
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        meg(), fmri(), motion(), nouns()
        for store in sorted(Path().glob("*.zarr")):
            with zipfile.ZipFile(folder / f"{store}.zip", "w", zipfile.ZIP_DEFLATED) as archive:
                for file in sorted(filter(Path.is_file, store.rglob("*"))):
                    archive.write(file, file.relative_to(store))
    described = settings()
    np.savez_compressed(folder / "settings.npz", **arrays_in(described))
    for name, content in [("printed", printed), ("settings", described)]:
        (folder / f"{name}.json").write_text(json.dumps(content, indent=1) + "\n")


if __name__ == "__main__":
    main()
