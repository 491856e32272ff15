import pytest
from cluster.jobs import BUILD, Lab
from harness import need_namespaces


@pytest.fixture
def lab():
    with Lab() as made:
        yield made


@pytest.fixture
def small_node(lab):
    """A node as in a container: an empty /tmp, no SysV objects, and 64 MB of /dev/shm."""
    need_namespaces()
    _, place = lab.unshare("--mount", "--ipc", "--net")
    # The build may lie under /tmp, and is then put back.
    place.run(
        "sh",
        "-ec",
        """cd "$1"
        ip link set lo up
        mount -t tmpfs -o size=64m shm /dev/shm
        mount -t tmpfs tmp /tmp
        mkdir -p "$1"
        mount --no-canonicalize --rbind . "$1"
        """,
        "sh",
        BUILD,
    )
    return place.given(TMPDIR=None)
