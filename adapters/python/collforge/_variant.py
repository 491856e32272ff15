"""Finds the installed variants, and has their doctors say which suits this node."""

from __future__ import annotations

import functools
import json
import os
import platform
import re
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from . import _driver
from ._error import Error, Status

SONAME = "libcollforge.so.1"
SYSTEM_FOLDER = Path("/opt/collforge")
_NAME = re.compile(r"cu(\d+)-(ib|noib)")
_DOCTOR_SECONDS = 120


class Variant(NamedTuple):
    """A library, and why it was taken. `name` is None if it has no manifest beside it."""

    name: str | None
    library: Path
    reason: str = ""


def _describe(library: Path) -> Variant | None:
    """None if there is no such file, or if it is for another CPU."""
    if not os.path.isfile(library):
        return None
    library = library.resolve()
    # Some distributions have a folder for each CPU below lib.
    for prefix in list(library.parents)[1:3]:
        try:
            manifest = json.loads((prefix / "share/collforge/manifest.json").read_bytes())
            name, cpu = manifest["variant"], manifest["cpu"]
        except (OSError, ValueError, KeyError, TypeError):
            continue
        return Variant(name, library) if cpu == platform.machine() else None
    return Variant(None, library)


def _distinct(libraries: Iterable[Path]) -> list[Variant]:
    """The first of each name."""
    found: dict[str | None, Variant] = {}
    for variant in filter(None, map(_describe, libraries)):
        found.setdefault(variant.name, variant)
    return list(found.values())


def _below(folders: Iterable[str | Path], pattern: str) -> list[Variant]:
    return _distinct(
        Path(prefix, "lib", SONAME)
        for folder in folders
        if os.path.isdir(folder or ".")
        for prefix in sorted(Path(folder).glob(pattern))
    )


@functools.cache
def _fit(variant: Variant) -> tuple[int, str]:
    doctor = variant.library.parent.parent / "bin/collforge-doctor"
    # It must judge its own library and this process's driver, whichever module is loaded.
    search = [str(variant.library.parent), os.environ.get("LD_LIBRARY_PATH")]
    environment = dict(os.environ, LD_LIBRARY_PATH=":".join(filter(None, search)))
    driver = _driver.loaded()
    if driver:
        environment["COLLFORGE_LIBCUDA"] = _driver.file_of(driver, "cuInit")
    try:
        result = subprocess.run(
            [str(doctor), "--fit"],
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_DOCTOR_SECONDS,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return -1, f"its doctor does not run: {error}"
    answer = re.fullmatch(r"(\d+) (.*)\n", result.stdout)
    if result.returncode != 0 or not answer:
        return -1, f"{doctor} --fit gave no score: {result.stderr.strip()}"
    return int(answer[1]), answer[2]


def _any_fits(variants: list[Variant]) -> bool:
    return any(_fit(variant)[0] > 0 for variant in variants)


def _best(variants: list[Variant], kind: str) -> Variant:
    """Even one that can use no GPU here serves host memory, and init says what it lacks.

    Among equals the first wins, as in collforge-run: the older CUDA, and of its two the IB one.
    """
    if len(variants) == 1:
        return variants[0]._replace(reason=f"it is the only {kind}")
    fits = {variant: _fit(variant) for variant in variants}
    best = max(variants, key=lambda variant: fits[variant][0])
    scores = "; ".join(f"{variant.name}: {score} {why}" for variant, (score, why) in fits.items())
    return best._replace(reason=f"no {kind} fits this node better ({scores})")


def build_command(major: str, flags: str = "") -> str:
    """How to make a wheel. The versions are ones that the builder can fetch."""
    cuda = "12.9" if major == "12" else f"{major}.0"
    return f"collforge build --cuda {cuda} {flags + ' ' if flags else ''}--package wheel"


def _named(name: str, variants: list[Variant]) -> Variant:
    for variant in variants:
        if variant.name == name:
            return variant._replace(reason="COLLFORGE_VARIANT names it")
    installed = ", ".join(sorted({variant.name for variant in variants if variant.name})) or "none"
    parts = _NAME.fullmatch(name)
    if not parts:
        raise Error(
            Status.ARGUMENT,
            f'COLLFORGE_VARIANT is "{name}": expected a name such as cu13-ib (installed: '
            f"{installed})",
        )
    command = build_command(parts[1], "--ib on" if parts[2] == "ib" else "--ib off")
    raise Error(
        Status.UNSUPPORTED,
        f"COLLFORGE_VARIANT is {name}, which is not installed (installed: {installed}). Build it:\n"
        f"    {command} && pip install --no-index --find-links dist collforge-{name}",
    )


def _from_loader(mode: int, reason: str) -> Variant | None:
    library = _driver.try_load(SONAME, mode)
    if not library:
        return None
    path = Path(_driver.file_of(library, "cf_version"))
    return (_describe(path) or Variant(None, path))._replace(reason=reason)


def choose() -> Variant:
    loaded = _from_loader(os.RTLD_NOLOAD, "the process had already loaded it")
    if loaded:
        return loaded
    search = filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":"))
    wheels = _below(sys.path, "collforge_cu*ib")
    modules = _distinct(Path(folder, SONAME) for folder in search)
    system = _below([SYSTEM_FOLDER], "cu*ib")
    name = os.environ.get("COLLFORGE_VARIANT")
    if name:
        return _named(name, wheels + modules + system)
    others = modules[:1] or system
    if wheels and (not others or _any_fits(wheels) or not _any_fits(others)):
        return _best(wheels, "wheel")
    if modules:
        return modules[0]._replace(reason="it is the first in LD_LIBRARY_PATH")
    if system:
        return _best(system, "system package")
    loaded = _from_loader(os.RTLD_LOCAL, "it is among the system's libraries")
    if loaded:
        return loaded
    raise Error(
        Status.UNSUPPORTED,
        f"no Collforge runtime for {platform.machine()} is installed. Build one for the local GPUs "
        "(or add --archs LIST):\n"
        "    collforge build --package wheel && "
        f"pip install dist/collforge_cu*ib-*{platform.machine()}.whl\n"
        f"A V100, or a driver before 580, needs CUDA 12:\n    {build_command('12')}",
    )
