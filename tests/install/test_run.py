"""collforge-run under several shells, on variants whose doctors say what the test wants."""

import platform
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import SOURCE, run, script, write
from systems import tool

CPU = platform.machine()
OTHER_CPU = "aarch64" if CPU == "x86_64" else "x86_64"
SCORES = {"cu12-ib": 1200, "cu12-noib": 999, "cu13-ib": 0, "cu13-noib": 1100}


class Site:
    def __init__(self, folder, shell):
        self.top, self.shell = folder / "a [site] * $x", shell
        self.base, self.log = self.top / CPU, write(folder / "asked", "")
        self.temporary = folder / "t m p"
        self.temporary.mkdir()
        for name, score in SCORES.items():
            self.add(name, f"echo {score} for a reason")
        self.script = self.base / "cu13-ib/bin/collforge-run"

    def add(self, name, answer):
        write(self.base / name / "lib/libcollforge.so.1", "")
        script(self.base / name / "bin/collforge-doctor", f"echo >>{self.log}\ncat\n{answer}")
        shutil.copy(SOURCE / "packaging/collforge-run", self.base / name / "bin")

    def run(self, *arguments, env=None, **options):
        env = {"TMPDIR": self.temporary, "LD_LIBRARY_PATH": None, **(env or {})}
        return run(*self.shell, self.script, *arguments, env=env, **options)

    def choice(self, **env):
        return self.run("--prefix", env=env).stdout.removeprefix(f"{self.base}/").strip()

    def rounds(self):
        return len(self.log.read_text()) / len(SCORES)


@pytest.fixture(params=["dash", "bash --posix", "busybox sh"])
def site(request, tmp_path):
    name, *flags = request.param.split()
    return Site(tmp_path, [tool(name), *flags])


def test_the_program_gets_the_best_variant_and_all_else_unchanged(site):
    for op in ["my-op-cu12", "my-op-cu13"]:
        (site.base / op / "share/collforge/ops").mkdir(parents=True)
    (site.base / "no-op-cu12/lib").mkdir(parents=True)
    show = 'printf "%s\\n" "$LD_LIBRARY_PATH" "${PATH%%:*}" "$name" "$@"; exit 7'
    env = {"LD_LIBRARY_PATH": "/mine", "name": "kept"}
    result = site.run("sh", "-c", show, "sh", "a  b", "", "*", env=env, status=7)
    search = f"{site.base}/cu12-ib/lib:{site.base}/my-op-cu12/lib:/mine"
    assert result.stdout.splitlines() == [
        search,
        f"{site.base}/cu12-ib/bin",
        "kept",
        "a  b",
        "",
        "*",
    ]
    assert result.stderr == ""


def test_the_program_keeps_its_input_and_its_launchers_descriptors(site, tmp_path):
    files = 'exec "$@" <"$0" 9<"$0"'
    site.shell = ["sh", "-c", files, write(tmp_path / "input", "data\n"), *site.shell]
    assert site.run("sh", "-c", "cat; cat <&9").stdout == "data\ndata\n"


def test_a_link_a_copy_and_another_cpus_script_find_the_variants(site, tmp_path):
    (tmp_path / "link").symlink_to(site.script)
    other = site.top / OTHER_CPU / "cu12-ib/bin"
    other.mkdir(parents=True)
    copies = [shutil.copy(site.script, folder) for folder in [site.top, other]]
    for site.script in [tmp_path / "link", *copies]:
        assert site.choice() == "cu12-ib"


def test_a_prefix_of_any_name_stands_alone(site):
    prefix = (site.base / "cu13-ib").rename(site.base / "any prefix")
    write(prefix / "share/collforge/manifest.json", '{\n  "variant": "cu13-ib",\n')
    site.script = prefix / "bin/collforge-run"
    assert site.run("sh", "-c", 'echo "$LD_LIBRARY_PATH"').stdout == f"{prefix}/lib\n"
    assert (site.choice(COLLFORGE_VARIANT="cu13-ib"), site.rounds()) == ("any prefix", 0)
    assert "another" in site.run("true", env={"COLLFORGE_VARIANT": "cu12-ib"}, status=1).stderr


def test_the_ranks_of_a_node_ask_once(site):
    site.add("cu12-ib", "sleep 0.5; echo 1200 slowly")
    with ThreadPoolExecutor(16) as pool:
        assert set(pool.map(lambda _: site.choice(), range(16))) == {"cu12-ib"}
    assert site.rounds() == 1


def test_an_answer_serves_only_the_same_circumstances_and_not_for_long(site):
    assert (site.choice(), site.choice(), site.rounds()) == ("cu12-ib", "cu12-ib", 1)
    site.add("cu12-noib", "echo 5000 now")
    write(site.base / "cu12-noib/lib/libcollforge.so.1", "upgraded")
    assert (site.choice(), site.rounds()) == ("cu12-noib", 2)
    assert (site.choice(CUDA_VISIBLE_DEVICES=""), site.rounds()) == ("cu12-noib", 3)
    now = int(time.time())
    for text in [f"{now - 61} cu13-ib", f"{now + 999} cu13-ib", f"{now} ../x", "half a", ""]:
        for answer in site.temporary.glob("*/*"):
            answer.write_text(f"{text}\n")
        assert site.choice() == "cu12-noib"


def test_it_does_without_a_private_folder(site):
    site.choice()
    [answer] = site.temporary.glob("*/*")
    answer.write_text(f"{int(time.time())} cu13-ib\n")
    assert site.choice() == "cu13-ib"
    answer.parent.chmod(0o777)
    assert site.choice() == "cu12-ib"
    result = site.run("--prefix", env={"TMPDIR": site.temporary / "gone"})
    assert (result.stdout, result.stderr) == (f"{site.base}/cu12-ib\n", "")


def test_no_doctor_is_asked_for_a_named_or_an_only_variant(site):
    assert site.choice(COLLFORGE_VARIANT="cu13-ib") == "cu13-ib"
    for name in set(SCORES) - {"cu13-ib"}:
        shutil.rmtree(site.base / name)
    assert (site.choice(), site.rounds()) == ("cu13-ib", 0)


def test_a_broken_doctor_loses_even_to_a_variant_that_does_not_fit(site):
    site.add("cu12-ib", "echo 1200 but; exit 1")
    site.add("cu12-noib", "echo what")
    (site.base / "cu13-noib/bin/collforge-doctor").unlink()
    result = site.run("--prefix")
    assert result.stdout == f"{site.base}/cu13-ib\n"
    assert "no variant fits" in result.stderr and "0 cu13-ib for a reason" in result.stderr


def test_bad_input_gets_its_cause(site, tmp_path):
    assert "usage" in site.run(status=2).stderr
    assert '"--best" is not an option' in site.run("--best", status=2).stderr
    assert "no-such" in site.run("no-such", status=127).stderr
    error = site.run("true", env={"COLLFORGE_VARIANT": "cu1*"}, status=1).stderr
    assert '"cu1*"' in error and " ".join(SCORES) in error

    site.script = site.top.rename(tmp_path / "a:b") / site.script.relative_to(site.top)
    assert "without : and ;" in site.run("true", status=1).stderr
    site.script = (tmp_path / "a:b" / CPU).rename(
        tmp_path / OTHER_CPU
    ) / "cu13-ib/bin/collforge-run"
    assert f"unpack a tarball for {CPU}" in site.run("true", status=1).stderr
    site.script = shutil.copy(site.script, site.temporary)
    assert "not in a variant's folder" in site.run("true", status=1).stderr
