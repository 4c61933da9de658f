"""Usage: spooler.py COUNT. Emits that many results; prints the last hundred's median seconds."""

import logging
import sys
import time
from statistics import median

from convalesce_emit_gx.emit import emit
from tests.support.events import make_document

logging.disable(logging.WARNING)
seconds = []
for _ in range(int(sys.argv[1])):
    started = time.perf_counter()
    assert emit(make_document, gx_version="1.25.0")["convalesce_emitted"]
    seconds.append(time.perf_counter() - started)
print(median(seconds[-100:]))
