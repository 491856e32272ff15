import pytest

pytest.register_assert_rewrite("doctor.nodes", "launch.jobs")

from doctor.nodes import Node  # noqa: E402
from launch.conftest import jobs  # noqa: E402, F401
from launch.test_mpi import ssh  # noqa: E402, F401


@pytest.fixture(scope="session")
def new_node(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("libraries")
    return lambda: Node(tmp_path_factory.mktemp("node"), scratch)


@pytest.fixture
def node(new_node):
    return new_node()
