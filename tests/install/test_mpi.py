"""The matrix's packages of the MPI adapter."""

import json
import shutil

from harness import run
from mpi.jobs import play
from systems import CPU, DIST, VERSION, Rpms, packages, unpack, variants


def test_the_index_has_three_formats_for_one_cpu():
    packages("collforge-openmpi*")
    files = json.loads((DIST / "index.json").read_text())["files"]
    found = [each for each in files if "openmpi" in each["name"]]
    assert sorted(each["kind"] for each in found) == ["deb", "rpm", "tgz"]
    assert all(each["variant"] is None and each["glibc"] for each in found)


def test_the_tarball_works_with_every_variant(shared, tmp_path):
    unpack(*packages("collforge-openmpi*.tar.gz"), tmp_path)
    library = tmp_path / CPU / "openmpi/lib/libcollforge-mpi.so"
    for variant in variants():
        runtime = shared / CPU / variant / "lib"
        play("openmpi", "host", "brief", library=library, LD_LIBRARY_PATH=runtime)


def test_the_deb_requires_its_mpi_and_what_every_runtime_provides():
    depends = run("dpkg-deb", "--field", *packages("collforge-openmpi*.deb"), "Depends").stdout
    assert f", collforge-runtime (>= {VERSION}), libopenmpi" in depends
    for runtime in packages("collforge-cu*ib_*.deb"):
        provides = run("dpkg-deb", "--field", runtime, "Provides").stdout
        assert f"collforge-runtime (= {VERSION}-1)" in provides


def test_the_rpm_installs_beside_any_runtime_and_not_alone(tmp_path):
    [adapter] = packages("collforge-openmpi*.rpm")
    system = Rpms(tmp_path)
    assert "collforge-runtime >=" in system.install(adapter, status=1).stderr
    for variant in variants():
        system.install("--test", adapter, *system.files(f"collforge-{variant}-{VERSION}-1"))
    shutil.rmtree(system.root)
