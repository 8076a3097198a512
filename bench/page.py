"""Writes the comparison into the manual, as one table and one chart."""

import math
from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path
from statistics import geometric_mean

from engines import TIMED
from report import FAST, FASTEST, Row, Scores, speedups

START, END = "<!-- make bench writes from here -->", "<!-- to here -->"
RATIOS = {FASTEST: "Against the fastest", FAST: "The same, with `fast`"}

Rows = Mapping[str, Sequence[Row]]  # by a case's title, a row for each thread count


def write_page(page: Path, scores: Scores, titles: Mapping[str, str], remarks: str) -> None:
    rows: dict[str, list[Row]] = {}
    for (case, _), row in scores.items():
        rows.setdefault(titles[case], []).append(row)
    picture = page.with_suffix(".svg")
    before, rest = page.read_text().split(START)
    parts = [
        f"{before}{START}",
        f"![proa's speed against the fastest peer's, for each case]({picture.name})",
        table(rows),
        f"{against_each_peer(rows)}\n{remarks}",
        END + rest.split(END)[1],
    ]
    picture.write_text(chart(rows))
    page.write_text("\n\n".join(parts))


# ---- The table ----


def mean_speedup(rows: Sequence[Row], key: str) -> float | None:
    ratios = [ratio for row in rows if (ratio := speedups(row).get(key))]
    return geometric_mean(ratios) if ratios else None


def time_cell(rows: Sequence[Row], engine: str) -> str:
    times = [score.median_ms if (score := row[engine]) else 0 for row in rows]
    cells = [f"{ms:.{(ms < 100) + (ms < 10)}f}" if ms else "-" for ms in times]
    return " / ".join(cells) if any(times) else "-"


def ratio_cell(groups: Sequence[Sequence[Row]], key: str) -> str:
    ratios = [ratio for group in groups if (ratio := mean_speedup(group, key))]
    return " / ".join(f"**{x:.2f}x**" if x < 1 else f"{x:.2f}x" for x in ratios) or "-"


def is_contested(row: Row) -> bool:
    return sum(1 for engine, score in row.items() if score and TIMED[engine].is_peer) > 1


def table(rows: Rows) -> str:
    engines = list(next(iter(rows.values()))[0])
    lines = [["Model, input", *(TIMED[engine].title for engine in engines), *RATIOS.values()]]
    lines.append(["---"] + ["--:"] * (len(lines[0]) - 1))
    for title, each in rows.items():
        ratios = [ratio_cell([[row] for row in each], key) for key in RATIOS]
        lines.append([title, *(time_cell(each, engine) for engine in engines), *ratios])
    by_threads = [list(filter(is_contested, each)) for each in zip(*rows.values(), strict=True)]
    means = [ratio_cell(by_threads, key) for key in RATIOS]
    lines.append(["Geometric mean", *[""] * len(engines), *means])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def against_each_peer(rows: Rows) -> str:
    contested = [row for each in rows.values() for row in each if is_contested(row)]
    lines = []
    for name, peer in TIMED.items():
        pairs = [(a, b) for row in contested if (a := row.get("proa")) and (b := row.get(name))]
        if peer.is_peer and pairs:
            run, load, memory = (
                geometric_mean(getattr(a, figure) / getattr(b, figure) for a, b in pairs)
                for figure in ["median_ms", "load_ms", "peak_mb"]
            )
            lines.append(
                f"- Beside {peer.title}, proa is {1 / run:.2f}x as fast, with {load:.0%} of the "
                f"time to load and {memory:.0%} of the peak memory.\n"
            )
    return "".join(lines)


# ---- The chart ----

LABELS, BARS, MARGIN, PITCH = 230, 400, 50, 22  # in pixels
COLOURS = {FASTEST: "#1f6fb2", FAST: "#9cc3e6"}
LEGEND = {FASTEST: "float32", FAST: "precision=fast"}


def text(x: float, y: float, words: str, anchor: str = "start", size: int = 12) -> str:
    place = f'x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" font-size="{size}"'
    return f"<text {place}>{escape(words)}</text>"


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.0f}" y="{y}" width="{width:.0f}" height="{height}" fill="{colour}"/>'


def chart(rows: Rows) -> str:
    """Two bars for each case. The line at 1x is the fastest peer."""
    ratios = {
        title: {key: ratio for key in RATIOS if (ratio := mean_speedup(each, key))}
        for title, each in rows.items()
    }
    most = math.ceil(max([2, *(x for each in ratios.values() for x in each.values())]))
    unit, top, bottom = BARS / most, 2 * PITCH, (2 + len(ratios)) * PITCH
    width, height = LABELS + BARS + MARGIN, bottom + PITCH
    shapes = [box(0, 0, width, height, "white")]
    shapes.append(text(LABELS - 8, 20, "Speed against the fastest peer", "end"))
    for index, (key, words) in enumerate(LEGEND.items()):
        left = LABELS + 90 * index
        shapes += [box(left, 11, 10, 10, COLOURS[key]), text(left + 14, 20, words)]
    for line, (title, each) in enumerate(ratios.items()):
        shapes.append(text(LABELS - 8, top + line * PITCH + 13, title, "end"))
        for index, (key, ratio) in enumerate(each.items()):
            y = top + line * PITCH + 9 * index
            shapes.append(box(LABELS, y, ratio * unit, 9, COLOURS[key]))
            shapes.append(text(LABELS + ratio * unit + 4, y + 8, f"{ratio:.2f}", size=9))
    shapes.append(box(LABELS + unit, top - 6, 1, bottom - top + 6, "black"))
    for ratio in range(1, most + 1):
        shapes.append(text(LABELS + ratio * unit, bottom + 14, f"{ratio}x", "middle"))
    size = f'width="{width}" height="{height}" font-family="sans-serif"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', *shapes, "</svg>\n"])
