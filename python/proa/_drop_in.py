"""What the engines for PaddleOCR and RapidOCR share."""

from dataclasses import dataclass

from proa import _native
from proa._load import load
from proa._model import Model
from proa._settings import Path, Precision


@dataclass
class Overrides:
    """What `install` was given. It beats what the program asks for."""

    device: str | None = None
    threads: int | None = None
    precision: Precision = "fp32"

    def load(self, path: Path, device: str, threads: int | None) -> Model:
        """Programs ask for more threads than there are CPUs: PaddleOCR's default is ten."""
        asked = min(max(threads or 0, 0), _native.default_threads())
        return load(path, self.device or device, self.threads or asked, self.precision)
