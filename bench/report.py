"""Prints the comparison as Markdown tables."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import geometric_mean

from engines import OTHER
from inputs import Array
from trial import Result


@dataclass(frozen=True)
class Score:
    """An engine's best figures over the rounds, and its worst error."""

    median_ms: float
    load_ms: float
    peak_mb: float
    error: float

    @staticmethod
    def of(
        results: Sequence[Result], error_of: Callable[[Array, Array], float], expected: Array
    ) -> "Score":
        return Score(
            median_ms=min(result.median_ms for result in results),
            load_ms=min(result.load_ms for result in results),
            peak_mb=min(result.peak_mb for result in results),
            error=max(error_of(result.output, expected) for result in results),
        )


Row = Mapping[str, Score | None]  # by engine; None if it cannot run the case
Scores = Mapping[tuple[str, int], Row]  # by case and thread count

FASTEST, FAST = "vs fastest", "fast vs fastest"
FIGURES = {
    "load_ms": ("Load time in ms, after the import", ".1f"),
    "peak_mb": ("Peak resident memory of the Python process, in MB", ".0f"),
}


def print_report(scores: Scores, error: tuple[str, str]) -> None:
    """`error` is the title and the format of the table of errors."""
    print_table("Run time in ms: the best median", times_table(scores))
    for figure, (title, style) in (FIGURES | {"error": error}).items():
        print_table(title, figure_table(scores, figure, style))


def speedups(row: Row) -> dict[str, float]:
    """How many times as fast proa is, for whichever rivals were run."""
    times = {engine: score.median_ms for engine, score in row.items() if score}
    fastest = min((ms for engine, ms in times.items() if not engine.startswith("proa")), default=0)
    pairs = {
        FASTEST: (fastest, times.get("proa")),
        FAST: (fastest, times.get("proa-fast")),
        "vs paddle": (times.get("paddle"), times.get("proa")),
        "vs other": (times.get(OTHER), times.get("proa")),
    }
    return {name: theirs / own for name, (theirs, own) in pairs.items() if theirs and own}


def figure_table(scores: Scores, figure: str, style: str) -> list[dict[str, str]]:
    return [
        {"case": case, "threads": str(threads)}
        | {
            engine: format(getattr(score, figure), style) if score else "-"
            for engine, score in row.items()
        }
        for (case, threads), row in scores.items()
    ]


def times_table(scores: Scores) -> list[dict[str, str]]:
    lines = figure_table(scores, "median_ms", ".2f")
    for line, row in zip(lines, scores.values(), strict=True):
        line |= mean_speedups([row])

    groups = {str(threads): [threads] for _, threads in scores}
    if len(groups) > 1:
        groups["all"] = [threads for _, threads in scores]
    for label, counts in groups.items():
        means = mean_speedups([row for (_, threads), row in scores.items() if threads in counts])
        if means:
            lines.append({"case": "geometric mean", "threads": label} | means)
    return lines


def mean_speedups(rows: Sequence[Row]) -> dict[str, str]:
    """Each mean is over the cases that the rival ran."""
    ratios: dict[str, list[float]] = {}
    for row in rows:
        for rival, ratio in speedups(row).items():
            ratios.setdefault(rival, []).append(ratio)
    return {rival: f"{geometric_mean(each):.2f}x" for rival, each in ratios.items()}


def print_table(title: str, lines: Sequence[Mapping[str, str]]) -> None:
    """The keys are the headings. All columns but the first hold numbers."""
    keys = [key for line in lines for key in line]
    widths = {key: max(len(key), *(len(line.get(key, "")) for line in lines)) for key in keys}
    first = next(iter(widths))
    headings = {key: key for key in widths}
    rule = {
        key: "-" * (width - 1) + ("-" if key == first else ":") for key, width in widths.items()
    }
    print(f"\n{title}\n")
    for line in [headings, rule, *lines]:
        cells = (
            f"{line.get(key, ''):{'<' if key == first else '>'}{width}}"
            for key, width in widths.items()
        )
        print("|", " | ".join(cells), "|")
