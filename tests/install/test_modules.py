"""The modulefiles under Environment Modules and Lmod."""

import re

import pytest
from harness import run
from systems import CPU, cached, suite, tool, variants

SEARCH = {"PATH": "bin", "LD_LIBRARY_PATH": "lib", "PKG_CONFIG_PATH": "lib/pkgconfig"}


def download(folder):
    """Their packages conflict, so they are unpacked and not installed."""
    result = run(
        tool("apt-get"), "download", "environment-modules", "lmod", cwd=folder, status=None
    )
    if result.returncode:
        pytest.skip(result.stderr.strip())
    for deb in list(folder.glob("*.deb")):
        run("dpkg-deb", "--extract", deb, folder)
        deb.unlink()


class Shell:
    """A user's shell with the function `module`."""

    def __init__(self, kind, home):
        tools = cached(f"modules-{suite()}-{CPU}", download)
        self.home, self.is_lmod = home, kind == "lmod"
        if self.is_lmod:
            program = tools / "usr/share/lmod/lmod/libexec/lmod"
            self.command = [tool(re.search(r"lua[\d.]*", program.read_text())[0]), program]
        else:
            self.command = [tool("tclsh"), next(tools.glob("usr/lib/**/modulecmd.tcl"))]

    def run(self, script, *arguments, start=()):
        """The output, and the variables afterwards."""
        function = 'module() { eval "$("$CF_TEST_TOOL" "$CF_TEST_MODULE" sh "$@")"; }'
        names = dict(zip(["CF_TEST_TOOL", "CF_TEST_MODULE"], self.command))
        names |= {"HOME": self.home, "PATH": "/usr/bin:/bin", "COLLFORGE_IFNAME": "lo"}
        bare = ["env", "-i", *(f"{name}={value}" for name, value in names.items())]
        result = run(*start, *bare, "sh", "-ec", f"{function}\n{script}\nenv", "sh", *arguments)
        variables = dict(re.findall(r"^(\w+)=(.*)$", result.stdout, re.M))
        return result.stdout + result.stderr, variables


@pytest.fixture(params=["environment-modules", "lmod"])
def shell(request, tmp_path):
    return Shell(request.param, tmp_path)


class Place:
    def __init__(self, base, folders, start=()):
        self.base, self.folders, self.start = base, folders, start

    def run(self, shell, script):
        return shell.run(f'module use "$@"\n{script}', *self.folders, start=self.start)

    def assert_loaded(self, variables, variant):
        assert variables["LOADEDMODULES"] == f"collforge/{variant}"
        for name, folder in SEARCH.items():
            rest = ":/usr/bin:/bin" if name == "PATH" else ""
            assert variables[name] == f"{self.base}/{variant}/{folder}{rest}"
        assert variables["CMAKE_PREFIX_PATH"] == f"{self.base}/{variant}"


@pytest.fixture(params=["opt", "tarballs"])
def place(request):
    if request.param == "opt":
        start = request.getfixturevalue("installed").seen()
        return Place("/opt/collforge", ["/opt/collforge/modulefiles"], start)
    base = request.getfixturevalue("shared") / CPU
    return Place(base, sorted(base.glob("*/share/modulefiles")))


def test_each_variant_is_listed_once_and_loads(shell, place):
    script = f"module -t avail\nmodule load collforge/{variants()[0]}\ncollforge-doctor --fit"
    output, variables = place.run(shell, script)
    listed = re.findall(r"^collforge/([^\s(]+)", output, re.M)
    assert sorted(listed) == sorted(variants())
    assert f" {variants()[0]}: " in output
    place.assert_loaded(variables, variants()[0])


def test_switch_leaves_nothing_of_the_first_and_unload_nothing_at_all(shell, place):
    one, other = variants(at_least=2)[:2]
    switch = f"module load collforge/{one}\nmodule switch collforge collforge/{other}"
    place.assert_loaded(place.run(shell, switch)[1], other)
    variables = place.run(shell, f"{switch}\nmodule unload collforge")[1]
    assert variables["PATH"] == "/usr/bin:/bin"
    assert not {"LD_LIBRARY_PATH", "PKG_CONFIG_PATH", "CMAKE_PREFIX_PATH"} & set(variables)


def test_two_variants_are_never_loaded_together(shell, place):
    one, other = variants(at_least=2)[:2]
    script = f"module load collforge/{one}\nmodule load collforge/{other} || echo refused"
    output, variables = place.run(shell, script)
    # Lmod swaps two modules of one name by itself.
    assert shell.is_lmod or ("refused" in output and "conflict" in output)
    place.assert_loaded(variables, other if shell.is_lmod else one)


def test_the_default_module_is_the_admins_choice(shell, installed):
    for variant in variants()[0], variants()[-1]:
        installed.admin("update-alternatives", "--set", "collforge", f"/opt/collforge/{variant}")
        place = Place("/opt/collforge", ["/opt/collforge/modulefiles"], installed.seen())
        place.assert_loaded(place.run(shell, "module load collforge")[1], variant)
