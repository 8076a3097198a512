"""This process's memory, in MB of 10^6 bytes."""

from pathlib import Path


def resident_mb() -> float:
    return _status_mb("VmRSS:")


def peak_resident_mb() -> float:
    """Unlike getrusage, this leaves out what the parent held when it forked."""
    return _status_mb("VmHWM:")


def _status_mb(key: str) -> float:
    words = Path("/proc/self/status").read_text().split()
    return int(words[words.index(key) + 1]) * 1024 / 1e6
