"""Times proa's OCR beside PaddleOCR and RapidOCR on each of their engines, from file to text.

All have the same detector, recogniser and threads, and no other stage. Paddle's engine needs
Paddle's files, which no wheel has, so it runs only the models that are in the --models folder.
RapidOCR has no setting for MNN's threads, and loads its models in its first run.
"""

import argparse
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

import errors
import proa
from engines import Format
from from_tests import peers, wheels
from models import CACHE, converted_to_mnn
from readers import READERS
from report import Row, Score, print_report, print_table
from trial import QUIET_ENVIRONMENT, Trial, TrialError, run_apart, take_turns

PARTS = ["speed", "start", "memory"]
SIZES = {"tiny": "PP-OCRv6_tiny", "small": "PP-OCRv6_small", "v5": "PP-OCRv5_mobile"}
PAGES = {
    "paper": "chinese-paper-with-tables.jpg",
    "table": "table-of-numbers.jpg",
    "receipt": "receipt-photo.png",
    "sign": "scene-chinese-street-sign.jpg",
    "book": "english-book-page.jpg",
}
BROCHURE = "english-brochure-300dpi.png"
REFERENCE = "paddleocr/ort"
TOLERANCE = 0.1  # of a page's characters: a line reads a little differently alone and in a batch


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--models", type=Path, required=True, help="holds the Paddle models; ../pages the pages")
    add("--parts", nargs="+", choices=PARTS, default=PARTS)
    add("--sizes", nargs="+", choices=SIZES, default=["tiny", "small"], help="default: tiny small")
    add("--pages", nargs="+", choices=PAGES, default=list(PAGES)[:3], help="default: the first 3")
    add("--engines", nargs="+", choices=READERS, default=list(READERS))
    add("--threads", nargs="+", type=int, default=[2], help="default: 2")
    add("--rounds", type=int, default=1, help="of new processes (default: 1)")
    add("--turns", type=int, default=4, help="in each round, after one warm-up (default: 4)")
    add("--seconds", type=float, default=0.3, help="of each turn (default: 0.3)")
    add(
        "--own-sizes", action="store_true", help="lets RapidOCR rescale pages as it does by default"
    )
    args = parser.parse_args()
    if min(args.rounds, args.turns, *args.threads) < 1:
        parser.error("--rounds, --turns and --threads must be at least 1")
    return args


# ---- Models and pages ----------------------------------------------------------------------------


def folder_of(size: str, stage: str, format: Format, models: Path) -> Path | None:
    """None if the model has no such form."""
    official = models / f"{SIZES[size]}_{stage}"
    if format == "paddle":
        return official if (official / "inference.pdiparams").exists() else None
    if size == "v5":
        folder = CACHE / f"{official.name}_onnx"
        program = wheels.wheel_file(wheels.OCR_WHEEL, f"ppocrv5/{stage}/{stage}.onnx")
        for name, source in {"onnx": program, "yml": official / "inference.yml"}.items():
            folder.mkdir(parents=True, exist_ok=True)
            (folder / f"inference.{name}").write_bytes(source.read_bytes())
    else:
        folder = Path(wheels.v6_folder(size, stage))
    if format == "mnn":
        made = converted_to_mnn(folder / "inference.onnx", CACHE / folder.name / "inference.mnn")
        if made:
            made.with_suffix(".yml").write_bytes((folder / "inference.yml").read_bytes())
        return made and made.parent
    return folder


def trial_of(
    engine: str, size: str, file: Path, threads: int, args: argparse.Namespace, seconds: float
) -> Trial | None:
    det, rec = (folder_of(size, s, READERS[engine].format, args.models) for s in ("det", "rec"))
    if not (det and rec):
        return None
    feed = {"rec": rec, "file": file, "own_sizes": args.own_sizes}
    return Trial(engine, det, threads, feed, seconds, fewest_runs=int(seconds > 0), reads=True)


def real_page(name: str, models: Path) -> Path:
    path = models.resolve().parent / "pages" / name
    if not path.exists():
        sys.exit(f"{path} is missing")
    return path


def rendered(width: int, height: int, pages: int = 1) -> Path:
    """A line of text every 80 pixels, in a PNG, or else in a PDF at 144 dpi."""
    path = CACHE / (f"{width}x{height}.png" if pages == 1 else f"{pages}-pages.pdf")
    if not path.exists():
        image, font = Image.new("RGB", (width, height), "white"), ImageFont.load_default(24)
        for y in range(24, height - 40, 80):
            ImageDraw.Draw(image).text((16, y), f"Twelve crates of lemons, lot {y}", "black", font)
        path.parent.mkdir(parents=True, exist_ok=True)
        if pages == 1:
            image.save(path)
        else:
            image.save(path, save_all=True, append_images=[image] * (pages - 1), resolution=144)
    return path


# ---- The three parts -----------------------------------------------------------------------------


def compare(size: str, page: str, threads: int, args: argparse.Namespace) -> Row:
    file = real_page(PAGES[page], args.models)
    trials = [trial_of(engine, size, file, threads, args, args.seconds) for engine in args.engines]
    possible = [trial for trial in trials if trial]
    results = take_turns(f"{size} {page}", possible, args.rounds, args.turns)
    expected = results.get(REFERENCE) or next(iter(results.values()), [])
    return {
        engine: Score.of(results[engine], errors.of_characters, expected[0].output)
        if engine in results
        else None
        for engine in args.engines
    }


def report_speed(args: argparse.Namespace) -> bool:
    """Returns whether proa read every page as the peers did."""
    scores = {
        (f"{size} {page}", threads): compare(size, page, threads, args)
        for size in args.sizes
        for page in args.pages
        for threads in args.threads
    }
    error = f"Characters that differ from those of {REFERENCE}, or else the first engine", ".1%"
    print_report(scores, error)
    own = [row["proa"] for row in scores.values() if "proa" in row]
    return all(score and score.error < TOLERANCE for score in own)


def first_text_ms(command: Sequence[object]) -> float:
    """The best of four, since the first fills the caches."""
    times = []
    for _ in range(4):
        start = time.perf_counter()
        words = list(map(str, command))
        with subprocess.Popen(words, env=QUIET_ENVIRONMENT, stdout=subprocess.PIPE) as child:
            assert child.stdout
            line = child.stdout.readline()
            times.append(time.perf_counter() - start)
            child.stdout.read()
        if b"lemons" not in line:
            sys.exit(f"{' '.join(words)} gave {line!r}")
    return 1e3 * min(times)


def report_start(args: argparse.Namespace) -> None:
    """RapidOCR has its defaults, which are PP-OCRv6 small, but for the line classifier."""
    file = rendered(400, 160)
    det, rec = (wheels.v6_folder("small", stage) for stage in ("det", "rec"))
    with_proa = "import proa, sys; print(proa.OCR(*sys.argv[2:])(sys.argv[1]).text, flush=True)"
    with_rapidocr = (
        "import rapidocr, sys; settings = {'Global.use_cls': False, 'Global.log_level': 'error'}\n"
        "print(rapidocr.RapidOCR(params=settings)(sys.argv[1]).txts, flush=True)"
    )
    commands = {
        "proa ocr": [
            Path(proa.__file__).with_name("proa"),
            "ocr",
            file,
            "--det",
            det,
            "--rec",
            rec,
        ],
        "proa.OCR": [sys.executable, "-c", with_proa, file, det, rec],
        "RapidOCR": [peers.PYTHON, "-c", with_rapidocr, file],
    }
    times = {name: first_text_ms(command) for name, command in commands.items()}
    lines = [
        {"program": name, "ms": f"{ms:.0f}", "vs RapidOCR": f"{times['RapidOCR'] / ms:.1f}x"}
        for name, ms in times.items()
    ]
    print_table("From the start of a process to the text of a 400x160 image", lines)


def report_memory(args: argparse.Namespace) -> None:
    files = {
        "300 dpi brochure": real_page(BROCHURE, args.models),
        "800x40,000 image": rendered(800, 40_000),
        "PDF of 50 pages": rendered(400, 160, 50),
        "PDF of 500 pages": rendered(400, 160, 500),
    }
    lines, size = [], args.sizes[-1]
    for name, file in files.items():
        trial = trial_of("proa", size, file, max(args.threads), args, 0)
        assert trial
        result = run_apart(trial)
        figures = {"lines": len(result.output), "ms": result.median_ms, "MB": result.peak_mb}
        lines.append({"file": name} | {key: f"{value:.0f}" for key, value in figures.items()})
    print_table(f"Peak resident memory of Python with proa.OCR and {SIZES[size]}", lines)


def main() -> None:
    args = parse_arguments()
    agrees = "speed" not in args.parts or report_speed(args)
    if "start" in args.parts:
        report_start(args)
    if "memory" in args.parts:
        try:
            report_memory(args)
        except TrialError as error:
            sys.exit(str(error))
    sys.exit(None if agrees else "proa failed on a page, or read it wrongly")


if __name__ == "__main__":
    main()
