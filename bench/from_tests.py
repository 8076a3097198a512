"""What the benchmarks share with the tests."""

import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path.append(str(ROOT / "tests" / "python"))

import peers  # noqa: E402
import seeding  # noqa: E402
import wheels  # noqa: E402

__all__ = ["ROOT", "peers", "seeding", "wheels"]
