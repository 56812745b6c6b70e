import json
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from streaming import drive, make_events, run

from neurill.engine import Encoder
from neurill.engine.features.words import Embed, WordRate, find_word, word_matrix
from neurill.engine.fmri import fmri_response_stages
from neurill.engine.frontend import Frontend
from neurill.engine.pipeline import Feature, Pipeline
from neurill.engine.pipeline.description import build_pipeline, describe
from neurill.engine.streams import Stream
from neurill.sources.base import EventList, ReadOptions
from neurill.sources.formats.arrays import ArraySignal
from neurill.sources.formats.textgrid import read_textgrid
from neurill.sources.runs import Run, common_streams
from neurill.sources.words.embeddings import read_embeddings

STREAM = Stream("words", 0.5, (), kind="events")
VECTORS = {"river": [1.0, 2.0], "ran": [0.0, -3.0]}
LABELS = ["RIVER", "sp", "ran.", "gryphon", "—", "{LG}"]
EVENTS = make_events([10.3, 11, 17.5, 24, 25, 26], until=40, durations=0.6, labels=LABELS)


@pytest.mark.parametrize("position", [0, 0.5])
def test_vectors_reach_the_volumes_through_three_lobes(position):
    u = np.arange(20)[:, None] - (EVENTS.onsets[[0, 2]] + 0.6 * position) / 2
    pulses = np.sinc(u) * np.sinc(u / 3) * (np.abs(u) < 3)
    pulses /= pulses.sum(axis=0)
    features = run(Embed.of(VECTORS, position=position), STREAM, EVENTS)
    assert_allclose(features, pulses @ [*VECTORS.values()], atol=1e-6)
    assert_allclose(word_matrix(EVENTS, [*VECTORS], 20, 0.5, position=position), pulses, atol=1e-6)


def test_unknown_words_count_in_the_rate_and_the_notes_but_pauses_do_not():
    assert run(WordRate(), STREAM, EVENTS).sum() == pytest.approx(3)
    drive(processor := Embed.of(VECTORS).bind(STREAM), [EVENTS])
    assert processor.notes() == ["1 of the 3 words in 'words' (33.3%) have no vector: 'gryphon'."]
    with pytest.raises(ValueError, match="None of 'AH0'"):
        Embed.of(VECTORS).bind(replace(STREAM, ch_names=("AH0",)))


def test_an_aligners_noises_are_no_words_and_its_unknown_word_has_no_meaning():
    labels = ["[bracketed]", "<usb>", "pau", "spn", "SIL_S", "<SPOKEN_NOISE>", "<unk>", "ran"]
    assert not run(WordRate(), STREAM, make_events([8.0], until=40, labels=["NSN"])).any()
    events = make_events(8.0 + 2 * np.arange(8), until=40, durations=0.6, labels=labels)
    assert_allclose(run(WordRate(), STREAM, events)[4:12, 0], [0] * 6 + [1, 1], atol=1e-9)
    vectors = VECTORS | {word: [9.0, 9.0] for word in ("<unk>", "unk", "bracketed", "pau")}
    assert_allclose(run(Embed.of(vectors), STREAM, events).sum(axis=0), VECTORS["ran"], atol=1e-6)


def test_the_closest_spelling_wins():
    vocabulary = {"us", "US", "Bill", "bill", "'ll", "ll", "dont", "Alice"}
    asked = ["US", "Bill,", "bill", "’ll", "DON'T", "ALICE(2)", "'us.'", "owl"]
    found = ["us", "Bill", "bill", "'ll", "dont", "Alice", "us", None]
    assert [find_word(word, vocabulary) for word in asked] == found


def test_a_saved_pipeline_holds_its_vectors():
    pipeline = Pipeline(Encoder(2, 8), features=[Feature("meaning", [Embed.of(VECTORS)])])
    restored = build_pipeline(json.loads(json.dumps(describe(pipeline))))
    assert_allclose(restored.features[0].stages[0].vectors, [*VECTORS.values()])


@pytest.mark.parametrize(
    ("glove", "reference"),
    [(False, [0.13, 0.19, 0.21, 0.31, 0.29, 0.18]), (True, [0.52, 0.39, 0.51, 0.45, 0.42, 0.35])],
)
def test_a_real_story_reaches_the_reference_scores(data, glove, reference):
    [words] = read_textgrid(next(data.glob("alice/*.TextGrid")), ReadOptions()).streams["word"]
    listeners = np.array([np.loadtxt(path) for path in data.glob("alice/s*.txt")])
    listeners = listeners[listeners.std(axis=1).all(axis=1)]
    mean = (listeners / listeners.std(axis=1, keepdims=True)).mean(axis=0)
    regions = ArraySignal(mean, Stream("regions", 0.5, tuple("abcdef")))
    story = Run(
        {"response": regions, "stimulus": EventList(words.stream, words.events.shifted(-20))}
    )
    vectors = read_embeddings(data / "words/glove_twitter_25d.txt", words.stream.ch_names)
    features = [Feature("rate", [WordRate()]), Feature("meaning", [Embed.of(vectors)])]
    model = Encoder(2, 8, 0.5, cv=6, pad=True)
    stages = fmri_response_stages(regions.stream, detrend=0)
    pipeline = Pipeline(model, response=stages, features=features[: 1 + glove])
    front = Frontend(pipeline, common_streams([story]))
    rows = [row for piece in story.deliveries(front.inputs) for row in front.push(*piece)]
    y, x, _ = map(np.vstack, zip(*map(front.split, rows + front.flush()), strict=True))
    sixths = np.arange(362) * 6 // 362
    assert (model.fit(x, y, groups=sixths).scores_.r >= reference).all()
