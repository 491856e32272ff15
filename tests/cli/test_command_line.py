"""Flags, exit statuses, and plans that build nothing."""

import re

import pytest
from harness import BUILDER, SOURCE, collforge, collforge_json, run, tiny_op


def test_version_and_help():
    assert collforge("--version").stdout == "collforge " + (SOURCE / "VERSION").read_text()
    commands = re.findall(r"^  ([a-z]+) ", collforge("--help").stdout, re.MULTILINE)
    assert {"archs", "build", "fetch", "index", "new"} <= set(commands)
    for command in commands:
        assert "--json" in collforge(command, "--help").stdout
    assert "ops to build" in collforge("build", "--help").stdout
    assert "ops to build" not in collforge("check", "--help").stdout


def test_ops_with_the_same_limits_share_their_notes(tmp_path):
    plan = ["build", "--dry-run", "--package=none", "--cuda=12.9"]
    notes = collforge(*plan, "--archs=6.0;7.0").stderr
    assert notes.count("dropped 6.0") == 1
    assert "each op needs compute capability 7.0" in notes

    ops = f"--ops=gather,scatter,{tiny_op(tmp_path / 'tiny', 'min_cc = 8.0')}"
    notes = collforge(*plan, "--archs=6.0;8.0", ops).stderr
    assert notes.count("dropped 6.0") == 2
    assert "each of gather, scatter needs" in notes and "tiny needs" in notes

    notes = collforge(*plan, "--archs=6.0", status=1).stderr
    assert notes.count("note: skipped") == 1 and "skipped allgather, allreduce" in notes


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "name a command"),
        (["biuld"], '"biuld" is not a command; the nearest is build'),
        (
            ["archs", "--arch", "8.0"],
            '"--arch" is not a flag of this command; the nearest is --archs',
        ),
        (["archs", "--out=x"], '"--out=x" is not a flag'),
        (["archs", "--archs"], "--archs needs a value"),
        (["archs", "--archs", "--strict"], "--archs needs a value"),
        (["archs", "--archs", "8.0", "9.0"], '"9.0" is one argument too many'),
        (["archs", "--strict=no"], "takes no value"),
        (["archs", "--format", "bazel"], '"bazel": expected one of targets, nvcc, cmake, torch'),
        (["new"], "usage: collforge new DIR"),
        (["build", "--out", ""], "--out needs a value"),
        (["build", "-j0"], '-j is "0"'),
        (["build", "--release", "1.5"], '--release is "1.5"'),
        (["build", "--package", "deb,zip"], '"zip"'),
        (["build", "--package", "deb,none"], "none must stand alone"),
        (["build", "--ib", "maybe"], '"maybe"'),
        (["build", "--cpu", "riscv"], '"riscv"'),
        (["build", "--ops", ","], "names nothing"),
        (["build", "--ops", "gather,./nowhere"], '"./nowhere" is not an op\'s folder'),
        (["build", "--cuda", "12.4,12.8"], '"12.4" and "12.8" are both CUDA 12'),
        (["build", "--out", "x", "--build-dir", "x/"], "name two folders"),
    ],
)
def test_what_is_not_understood_is_exit_2(tmp_path, arguments, message):
    result = collforge(*arguments, status=2, cwd=tmp_path)
    assert message in result.stderr
    assert result.stdout == ""
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("character", ';"`$#,')
def test_a_path_that_the_tools_would_act_on_is_refused(tmp_path, character):
    folder = tmp_path / f"a{character}b"
    result = collforge("build", "--archs=9.0", "--build-dir", folder, status=1, cwd=tmp_path)
    assert f"'{character}'" in result.stderr
    assert not list(tmp_path.iterdir())


def test_a_result_that_cannot_be_written_is_a_failure():
    result = run("sh", "-c", '"$0" archs --archs 8.0 >/dev/full', BUILDER, status=1)
    assert "cannot write the result" in result.stderr


def test_a_dry_run_shows_the_plan_and_changes_nothing(tmp_path):
    flags = ["--cuda=12.4", "--cuda=13.0", "--archs=7.0;9.0", "--ib=off", "--package=DEB,wheel"]
    env = {"COLLFORGE_CACHE": tmp_path / "cache"}
    plan = collforge_json("build", "--dry-run", *flags, "-j", "3", cwd=tmp_path, env=env)
    assert [variant["name"] for variant in plan["variants"]] == ["cu12-noib", "cu13-noib"]
    assert [t["ops"][0]["targets"] for t in plan["toolkits"]] == [["sm_70", "sm_90"], ["sm_90"]]
    assert (plan["package_formats"], plan["jobs"]) == (["wheel", "deb"], 3)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("flags", "packages"),
    [
        (
            [],
            {"cu13-ib": ["collforge-cu13-ib"], "cu13-noib": ["collforge-cu13-noib", "my-op-cu13"]},
        ),
        (["--ib=on"], {"cu13-ib": ["collforge-cu13-ib", "my-op-cu13"]}),
        (["--ib=off"], {"cu13-noib": ["collforge-cu13-noib", "my-op-cu13"]}),
    ],
)
def test_ib_chooses_the_variants_and_one_of_them_packages_an_outside_op(tmp_path, flags, packages):
    collforge("new", "my_op", cwd=tmp_path)
    flags = [*flags, "--cuda=13.0", "--archs=9.0", "--ops=gather,my_op"]
    variants = collforge_json("build", "--dry-run", *flags, cwd=tmp_path)["variants"]
    assert {variant["name"]: variant["packages"] for variant in variants} == packages
    assert all(variant["ib"] == (variant["name"] == "cu13-ib") for variant in variants)


def test_a_named_op_with_nothing_left_is_an_error(tmp_path):
    op = tiny_op(tmp_path / "tiny", "min_cc = 9.0")
    result = collforge("build", "--dry-run", "--archs=8.0", f"--ops=gather,{op}", status=1)
    assert "cannot build tiny" in result.stderr


def test_two_ops_may_not_share_a_name_or_a_package(tmp_path):
    gather = tiny_op(tmp_path / "gather")
    assert "two ops are named gather" in collforge("build", "--ops", gather, status=2).stderr
    ops = ",".join(str(tiny_op(tmp_path / name, "package = same")) for name in "ab")
    assert "both make the package same" in collforge("build", "--ops", ops, status=2).stderr


def test_an_op_without_sources_is_refused_at_once_unless_only_fatbins_are_wanted(tmp_path):
    flags = ["build", "--archs=9.0", "--ops", tiny_op(tmp_path / "tiny")]
    for more in [[], ["--dry-run"]]:
        result = collforge(*flags, *more, cwd=tmp_path, status=1)
        assert "tiny has no host side" in result.stderr
        assert "--package none" in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["tiny"]
    assert "tiny: sm_90" in collforge(*flags, "--dry-run", "--package=none", cwd=tmp_path).stdout
