"""Starts the native `proa` command. It lies outside the package, so as to import very little."""

import os
import signal
import sys


def find_pdfium() -> bytes | None:
    """The library that `proa[pdf]` brings, which is found without the cost of importing it."""
    for folder in sys.path:
        if os.path.isfile(path := os.path.join(folder, "pypdfium2_raw", "libpdfium.so")):
            return os.fsencode(os.path.abspath(path))
    return None


def main() -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and exec would keep that
    if not os.environ.get("PROA_PDFIUM") and (pdfium := find_pdfium()):
        os.environb[b"PROA_PDFIUM"] = pdfium
    os.execv(os.path.join(os.path.dirname(__file__), "proa", "proa"), sys.argv)
