import runpy
from pathlib import Path

EXAMPLE = Path(__file__).parents[3] / "examples" / "word_decoding.py"


def test_the_example_ranks_the_planted_embeddings_first(tmp_path):
    found = runpy.run_path(str(EXAMPLE))["main"]([str(tmp_path), "--quick"])
    for comparison in found.values():
        assert comparison.accuracy("mixed") > 0.7 > comparison.accuracy("unrelated")
    assert len(list(tmp_path.glob("*.png"))) == 5
