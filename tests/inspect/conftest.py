import pytest
from harness import collforge_json
from samples import Samples


@pytest.fixture(scope="session")
def samples(tmp_path_factory):
    return Samples(tmp_path_factory.mktemp("samples"))


@pytest.fixture
def look():
    """The JSON object for one file."""

    def look(path, *flags, **options):
        (result,) = collforge_json("inspect", path, *flags, **options)
        return result

    return look
