import shutil
import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).parent))
pytest.register_assert_rewrite("systems")

import systems  # noqa: E402


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    """A shared file system, with every variant's tarball unpacked."""
    folder = tmp_path_factory.mktemp("shared") / "any where"
    folder.mkdir()
    for tarball in systems.packages("collforge-cu*.tar.gz"):
        systems.unpack(tarball, folder)
    return folder


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """A system with every variant's DEBs."""
    system = systems.Debs(tmp_path_factory.mktemp("installed"))
    system.install(*system.files("collforge-cu*"))
    yield system
    shutil.rmtree(system.root)
