import runpy
from pathlib import Path

EXAMPLE = Path(__file__).parents[3] / "examples" / "meg_strf.py"


def test_the_example_recovers_what_was_planted(tmp_path):
    summary = runpy.run_path(str(EXAMPLE))["main"]([str(tmp_path), "--quick"])
    assert summary["strf_r"] > 0.9
    assert summary["field_r"] > 0.9
    assert 0.5 < summary["validated"][0] < summary["training"][0] < 1.1
    assert {path.name for path in tmp_path.iterdir()} == {"power.png", "strf.png"}
