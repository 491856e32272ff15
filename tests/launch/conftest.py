import pytest

pytest.register_assert_rewrite("launch.jobs")

from launch.jobs import Jobs  # noqa: E402


@pytest.fixture
def jobs(tmp_path_factory):
    # A short name, because launchers put sockets there.
    with Jobs(tmp_path_factory.mktemp("j")) as started:
        yield started
