"""The build under test."""

import os
import re
from pathlib import Path

import pytest

BUILD = Path(os.environ["CF_TEST_BUILD"])
BENCH = BUILD / "bin/collforge-bench"


def cached(name):
    found = re.search(rf"^{name}:\w+=(.*)$", (BUILD / "CMakeCache.txt").read_text(), re.MULTILINE)
    return found[1] if found else ""


needs_ib = pytest.mark.skipif(
    cached("COLLFORGE_USE_IB").upper() not in ("ON", "1", "TRUE", "YES", "Y"),
    reason="this build has no InfiniBand",
)
