"""The life of the DEBs, RPMs and wheels on a system: install, choose, upgrade, remove."""

import json
import shutil
import sys

import pytest
from harness import AS_MATRIX, BUILDER, SOURCE, need_namespaces, run
from systems import CPU, DIST, VERSION, Debs, Rpms, packages, variants

OP = "collforge-allreduce-rmsnorm"


@pytest.fixture(scope="module")
def chosen():
    """The admin's choice, which is not what the packages would take."""
    name = variants(at_least=2)[-2]
    return name if name.endswith("noib") else pytest.skip("the matrix lacks an IB choice")


@pytest.fixture(scope="module")
def second(chosen, shared, tmp_path_factory):
    """That variant and an outside op with --release 2.

    A copy of the matrix's build folder takes its place, so that only the op is compiled.
    """
    need_namespaces()
    folder, build = tmp_path_factory.mktemp("second"), DIST.parent / "build"
    manifest = json.loads((shared / CPU / chosen / "share/collforge/manifest.json").read_text())
    ops = [*(op["name"] for op in manifest["ops"]), f"{SOURCE}/examples/allreduce_rmsnorm"]
    run("cp", "-a", build, folder / "build")
    swap = 'mount --bind "$1" "$2" && shift 2 && exec "$@"'
    run(
        *["unshare", "--map-root-user", "--mount", "sh", "-c", swap, "sh", folder / "build", build],
        *[BUILDER, "build", "--release=2", "--ib=off", "--package=deb,rpm,wheel"],
        *["--cuda", manifest["cuda"].rsplit(".", 1)[0], "--ops", ",".join(ops)],
        *["--archs", " ".join(manifest["ops"][0]["targets"])],
        *["--build-dir", build, "--out", folder / "dist"],
        env=AS_MATRIX,
    )
    shutil.rmtree(folder / "build")
    return folder / "dist"


@pytest.fixture(scope="module")
def program(shared, tmp_path_factory):
    """examples/sum, with no run path."""
    path, prefix = tmp_path_factory.mktemp("program") / "sum", shared / CPU / variants()[0]
    flags = [f"-I{prefix}/include", f"-L{prefix}/lib", "-lcollforge"]
    run("cc", SOURCE / "examples/sum/sum.c", *flags, "-o", path)
    return path


@pytest.fixture(params=[Debs, Rpms])
def system(request, tmp_path):
    system = request.param(tmp_path)
    yield system
    shutil.rmtree(system.root)


def assert_default(system, variant, program):
    """The tools on PATH, the loader and the modules all follow, with no environment."""
    assert system.default() == variant
    prefix = f"/opt/collforge/{variant}"
    for name in ["collforge-bench", "collforge-doctor", "collforge-run"]:
        assert system.run("readlink", "-f", f"/usr/bin/{name}").stdout == f"{prefix}/bin/{name}\n"
    [inside] = system.bring([program])
    assert system.run(inside).stdout == "rank 0 of 1: 1\n"
    libraries = system.run("LD_TRACE_LOADED_OBJECTS=1", inside).stdout.split()
    found = libraries[libraries.index("libcollforge.so.1") + 2]
    assert system.run("readlink", "-f", found).stdout == f"{prefix}/lib/libcollforge.so.1\n"
    adapter = system.run("readlink", "-f", found.replace(".so.1", "-nccl.so")).stdout
    assert adapter == f"{prefix}/lib/libcollforge-nccl.so\n"
    assert variant in system.run("cat", "/opt/collforge/modulefiles/collforge/.version").stdout


def assert_works(system, variant):
    tools = f"/opt/collforge/{variant}/bin"
    rows = system.run(f"{tools}/collforge-bench", "allreduce", "--ranks=2", "--max=8", "--json")
    assert [(row["ranks"], row["transport"]) for row in json.loads(rows.stdout)] == [(2, "shm")]
    assert variant in system.run(f"{tools}/collforge-doctor").stdout
    module = system.run("cat", f"/opt/collforge/modulefiles/collforge/{variant}")
    assert module.stdout.startswith("#%Module")


def test_all_install_upgrade_and_leave_nothing(system, chosen, second, program):
    before = system.contents()
    cuda = chosen.split("-")[0]
    refused = system.install(*system.files(f"{OP}-*", second), status=None)
    assert refused.returncode != 0 and f"collforge-{cuda}" in refused.stdout + refused.stderr

    first = system.files("collforge-cu*") + system.files("collforge-builder*")
    assert "warning" not in system.install(*first).stderr.lower()
    assert list(system.versions().values()) == [f"{VERSION}-1"] * len(first)
    for variant in variants():
        assert_works(system, variant)
    assert_default(system, variants()[-1], program)
    assert system.run("collforge-run", *system.bring([program])).stdout == "rank 0 of 1: 1\n"

    system.admin("update-alternatives", "--set", "collforge", f"/opt/collforge/{chosen}")
    assert_default(system, chosen, program)
    system.install(*system.files("collforge-*", second))
    assert system.versions()[f"collforge-{chosen}"] == f"{VERSION}-2"
    manifest = system.root / f"opt/collforge/{chosen}/share/collforge/manifest.json"
    assert json.loads(manifest.read_text())["release"] == 2
    assert_works(system, chosen)
    assert_default(system, chosen, program)

    # The op stays for as long as either variant of its CUDA does.
    system.remove(*(name for name in system.versions() if chosen in name))
    assert_default(system, variants()[-1], program)
    op = f"/opt/collforge/{OP}-{cuda}/lib/libcollforge_allreduce_rmsnorm.so"
    loading = system.run(f"LD_PRELOAD={op}", *system.bring([program]))
    assert (loading.stdout, loading.stderr) == ("rank 0 of 1: 1\n", "")
    last = [name for name in system.versions() if variants()[-1] in name]
    assert OP in system.remove(*last, status=None).stderr
    assert f"collforge-{variants()[-1]}" in system.versions()

    for name in sorted(system.versions(), key=len, reverse=True):
        assert "warning" not in system.remove(name).stderr.lower()
    assert system.versions() == {}
    # No package of Debian's owns /opt, so dpkg takes an empty one along.
    assert system.contents() | {"/opt"} == before


def test_an_upgrade_does_not_take_the_default(system, chosen, second):
    system.install(*system.files("collforge-cu*"))
    system.install(*system.files("collforge-cu*", second))
    assert system.default() == variants()[-1]
    assert "Status: auto" in system.admin("update-alternatives", "--query", "collforge").stdout


def test_the_wheels_install_upgrade_and_leave_nothing(chosen, second, tmp_path):
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path)
    before = set(tmp_path.rglob("*"))
    pip = [sys.executable, "-m", "pip", "--python", tmp_path / "bin/python"]
    names = [f"collforge-{variant}" for variant in variants()]
    packages("collforge_cu*.whl")
    run(*pip, "install", "--no-index", "-f", DIST, *names)
    run(*pip, "install", "--no-index", "-f", DIST, "-f", second, "--upgrade", *names)
    listed = json.loads(run(*pip, "list", "--format=json").stdout)
    versions = {entry["name"].replace("_", "-"): entry["version"] for entry in listed}
    assert versions == dict.fromkeys(names, VERSION) | {f"collforge-{chosen}": f"{VERSION}.post2"}

    script = next(tmp_path.glob("lib/*/site-packages/*/bin/collforge-run"))
    fit = run(script, "collforge-doctor", "--fit", env={"COLLFORGE_VARIANT": chosen})
    assert f" {chosen}: " in fit.stdout
    run(*pip, "uninstall", "--yes", *names)
    assert set(tmp_path.rglob("*")) == before
