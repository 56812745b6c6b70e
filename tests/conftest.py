import os
from pathlib import Path

import pytest

DATA = Path(os.environ.get("NEURILL_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))


@pytest.fixture(scope="session")
def data():
    """The folder of real recordings, which is not part of the repository."""
    if not DATA.is_dir():
        missing = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        missing(f"no real recordings at {DATA}; set NEURILL_TEST_DATA")
    return DATA
