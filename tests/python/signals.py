"""Python's handlers, in a process that has run kernels. It ends in a fault of its own.

Its arguments are the library of `programs/hosted/kernels.c`, and whether the handlers are
set `before` or `after` Troika starts.
"""

import ctypes
import faulthandler
import os
import signal
import sys
import time

library = ctypes.CDLL(sys.argv[1])
caught: list[str] = []


def kernels() -> None:
    print("kernels:", library.count_threads(1), library.count_threads(0), flush=True)


if sys.argv[2] == "after":
    kernels()
faulthandler.enable()
signal.signal(signal.SIGTERM, lambda *_: caught.append("SIGTERM"))
# A shell ignores it in what it starts in the background.
signal.signal(signal.SIGINT, signal.default_int_handler)
if sys.argv[2] == "before":
    kernels()
kernels()

os.kill(os.getpid(), signal.SIGTERM)
while not caught:
    time.sleep(0.001)
try:
    os.kill(os.getpid(), signal.SIGINT)
    time.sleep(1000)
except KeyboardInterrupt:
    caught.append("KeyboardInterrupt")
for name in caught:
    print("caught:", name)

kernels()
ctypes.string_at(8)
