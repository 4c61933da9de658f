"""Runs a command, then prints its exit code, seconds, CPU seconds and peak megabytes.

A small process of its own, because a child's peak memory starts at its parent's.
"""

import os
import sys
import time

started = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
seconds = time.perf_counter() - started
peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
print([os.waitstatus_to_exitcode(status), seconds, usage.ru_utime + usage.ru_stime, peak])
