"""Starts the native `proa` command. It lies outside the package so as not to wait for NumPy."""

import os
import signal
import sys


def main() -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and exec would keep that
    os.execv(os.path.join(os.path.dirname(__file__), "proa", "proa"), sys.argv)
