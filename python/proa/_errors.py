"""One exception for each code of the C API."""


class Error(Exception):
    """The base of every error that proa raises."""


class ArgumentError(Error, ValueError):
    """An option makes no sense."""


class FileError(Error, OSError):
    """A file is missing, or cannot be read or downloaded."""


class ModelError(Error):
    """A model is damaged, or its files do not belong together."""


class UnsupportedError(Error):
    """A valid model needs an op or attribute that proa lacks."""


class InputError(Error, ValueError):
    """An input's name, dtype or shape does not fit the model."""


class DeviceError(Error):
    """A device, an engine or a plug-in is missing, unfit, or has failed."""


class OutOfMemoryError(Error, MemoryError):
    """The system, a device or the caller's `max_memory` refused memory."""


class TimedOutError(Error, TimeoutError):
    """A load or a run took longer than the caller's `timeout`."""
