"""The tables and the plot of docs/performance.md."""

from __future__ import annotations

import math
from html import escape

from results import KIB, MIB, Case, Results, size_name
from targets import LARGEST, MODES, ROOTED_RANKS, Plan

LIBRARIES = ("collforge", "nccl")
COLUMNS = (KIB, 64 * KIB, MIB, 4 * MIB, 64 * MIB, LARGEST)
COLOURS = {"collforge": "#0b62c4", "nccl": "#c2570c"}
WIDTH, HEIGHT, LEFT, TOP = 250, 190, 50, 80
GAP_X, GAP_Y = 30, 60


def number(value: float | None) -> str:
    return "?" if value is None else f"{value:.1f}" if value < 100 else f"{value:.0f}"


def cell(results: Results, case: Case) -> str:
    times = [results.time(case, library) for library in LIBRARIES]
    if not all(times):
        return ""
    blocks = [str(results.blocks_of(case, library) or "?") for library in LIBRARIES]
    return f"{' / '.join(map(number, times))} ({'/'.join(blocks)})"


def table(heading: list[str], rows: list[list[str]]) -> str:
    filled = [row for row in rows if any(row[1:])]
    lines = [f"| {' | '.join(row)} |" for row in (heading, *filled)]
    return "\n".join([lines[0], "|---" * len(heading) + "|", *lines[1:]]) if filled else ""


def time_table(results: Results, curves: dict[str, Case], sizes: tuple[int, ...]) -> str:
    rows = [
        [name, *(cell(results, curve._replace(size=size)) for size in sizes)]
        for name, curve in curves.items()
    ]
    return table(["", *map(size_name, sizes)], rows)


def setup_row(results: Results, ranks: int) -> list[str]:
    setups = [results.setups.get((ranks, library), {}) for library in LIBRARIES]
    pairs = [[setup.get(name) for setup in setups] for name in ("init_ms", "first_call_ms", "mib")]
    pairs.append([results.mib.get((ranks, library)) for library in LIBRARIES])
    return [str(ranks), *(" / ".join(map(number, pair)) for pair in pairs)]


def describe(results: Results) -> str:
    if not results.starts:
        return "Nothing was measured"
    start = results.starts[0]
    nccl = start["nccl"]
    return (
        f"One {start['gpu']}, Collforge {start['collforge']}, "
        f"NCCL {nccl // 10000}.{nccl // 100 % 100}.{nccl % 100}"
    )


def tables(results: Results) -> str:
    plan = Plan.of(results.run)
    counts, first = sorted(plan.ranks), plan.types[0]
    curves = {
        f"allreduce, {n} ranks, {kind}, {mode}": Case(n, "allreduce", kind, 0, mode)
        for mode in MODES
        for n in counts
        for kind in plan.types
    }
    for op in ("scatter", "gather"):
        curves[f"{op}, {ROOTED_RANKS} ranks"] = Case(ROOTED_RANKS, op, first, 0)
    eager = {f"eager, {n} ranks": Case(n, "allreduce", first, 0, launch="eager") for n in counts}
    setup = ["Ranks", "Init, ms", "First call, ms", "MiB per rank then", "MiB after all cases"]
    parts = [
        f"{describe(results)}. A device copy moves {number(results.copy_rate())} GB/s.\n"
        "Each cell is Collforge / NCCL: microseconds per call, and in brackets blocks per rank.",
        time_table(results, curves, COLUMNS),
        time_table(results, eager, (8, KIB, 8 * KIB)),
        table(setup, [setup_row(results, n) for n in counts]),
    ]
    return "\n\n".join(filter(None, parts))


def text(x: float, y: float, words: str, anchor: str = "middle") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def line(points: list[tuple[float, float]], colour: str, mode: str = "plain") -> str:
    style = ' stroke-dasharray="4 3"' if mode == "registered" else ""
    path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    return f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="1.5"{style}/>'


def x_of(size: int) -> float:
    return WIDTH * math.log(size / 8) / math.log(LARGEST / 8)


def y_of(us: float) -> float:
    """From 1 microsecond to 10,000."""
    return HEIGHT * (1 - min(max(math.log10(us), 0), 4) / 4)


def panel(plan: Plan, results: Results, curve: Case, has_labels: bool) -> list[str]:
    parts = [text(WIDTH / 2, -8, f"{curve.op}, {curve.ranks} ranks")]
    for us in (1, 10, 100, 1000, 10000):
        parts.append(line([(0, y_of(us)), (WIDTH, y_of(us))], "#e4e4e4"))
        parts += [text(-6, y_of(us) + 4, f"{us:,}", "end")] if has_labels else []
    for size in (8, KIB, 64 * KIB, 4 * MIB, LARGEST):
        parts.append(line([(x_of(size), 0), (x_of(size), HEIGHT)], "#e4e4e4"))
        anchor = "end" if size == LARGEST else "middle"
        parts.append(
            text(x_of(size) + 12 * (size == LARGEST), HEIGHT + 15, size_name(size), anchor)
        )
    for library in LIBRARIES:
        for mode in MODES:
            cases = (curve._replace(size=size, buffers=mode) for size in plan.sizes(8, LARGEST))
            times = ((case.size, results.time(case, library)) for case in cases)
            points = [(x_of(size), y_of(us)) for size, us in times if us]
            parts += [line(points, COLOURS[library], mode)] if points else []
    return parts


def plot(results: Results) -> str:
    plan = Plan.of(results.run)
    kind = plan.types[0]
    curves = [Case(n, "allreduce", kind, 0) for n in sorted(plan.ranks)]
    if ROOTED_RANKS in plan.ranks and "rooted" in plan.rows:
        curves += [Case(ROOTED_RANKS, op, kind, 0) for op in ("scatter", "gather")]
    width = LEFT + 3 * (WIDTH + GAP_X)
    height = TOP + math.ceil(len(curves) / 3) * (HEIGHT + GAP_Y) - GAP_Y / 2
    title = f"Microseconds per call, {kind}, CUDA graphs. {describe(results)}"
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height:.0f}" '
        'font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        text(LEFT, 20, title, "start"),
    ]
    for i, (library, mode) in enumerate((each, mode) for each in LIBRARIES for mode in MODES):
        x, name = LEFT + 190 * i, "NCCL" if library == "nccl" else "Collforge"
        parts.append(line([(x, 40), (x + 26, 40)], COLOURS[library], mode))
        parts.append(text(x + 32, 44, f"{name}, {mode}", "start"))
    for i, curve in enumerate(curves):
        x, y = LEFT + i % 3 * (WIDTH + GAP_X), TOP + i // 3 * (HEIGHT + GAP_Y)
        parts += [f'<g transform="translate({x} {y})">', *panel(plan, results, curve, i % 3 == 0)]
        parts.append("</g>")
    return "\n".join([*parts, "</svg>", ""])
