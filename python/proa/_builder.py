"""Building a model by hand."""

from typing import TYPE_CHECKING

from proa._model import Model
from proa._settings import Names, Precision, Target, gather
from proa._value import Graph

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Builder(Graph):
    """Builds a model, op by op. It keeps its first error, and raises it at each later call."""

    def compile(
        self,
        device: str = "cpu",
        threads: int | None = None,
        precision: Precision = "fp32",
        skip_passes: Names = (),
        **target: "Unpack[Target]",
    ) -> Model:
        """Takes the options of `load`. Nothing can be added afterwards."""
        options = gather(device, threads, precision, skip_passes, target)
        return Model(self._native.compile(options), options)
