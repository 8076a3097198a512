"""Building a model by hand."""

from collections.abc import Iterable

from proa._load import _options
from proa._model import Model
from proa._settings import Precision
from proa._value import Graph


class Builder(Graph):
    """Builds a model, op by op. It keeps its first error, and raises it at each later call."""

    def compile(
        self,
        device: str = "cpu",
        threads: int | None = None,
        precision: Precision = "fp32",
        skip_passes: str | Iterable[str] = (),
    ) -> Model:
        """Takes the options of `load`. Nothing can be added afterwards."""
        return Model(self._native.compile(_options(device, threads, precision, skip_passes)))
