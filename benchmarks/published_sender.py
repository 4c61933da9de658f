"""The relay's baseline: the published plugin's rules and batching sender, fed decoded JSON.

Usage: published_sender.py PAYLOADS.json. Prints how many it sent, and in how many CPU seconds.
"""

import itertools
import json
import sys
import time
from pathlib import Path

from convalesce_emit import Emitter, dump, redact_secrets

CPU_SECONDS = 0.4

payloads = itertools.cycle(json.loads(Path(sys.argv[1]).read_text()))
emitter = Emitter()
count, started = 0, time.process_time()
while time.process_time() - started < CPU_SECONDS:
    ruled, excluded = redact_secrets(dump(next(payloads)))
    emitter.emit(
        tool="great_expectations", event="validation_result", payload=ruled, excluded=excluded
    )
    count += 1
emitter.close()
print([count, time.process_time() - started])
