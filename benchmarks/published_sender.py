"""The relay's baseline: the published plugin's rules and batching sender, fed decoded JSON.

Usage: published_sender.py PAYLOADS.json COUNT. Prints the CPU seconds that it took.
"""

import itertools
import json
import sys
import time
from pathlib import Path

from convalesce_emit import Emitter, dump, redact_secrets

payloads = json.loads(Path(sys.argv[1]).read_text())
emitter = Emitter()
started = time.process_time()
for payload in itertools.islice(itertools.cycle(payloads), int(sys.argv[2])):
    ruled, excluded = redact_secrets(dump(payload))
    emitter.emit(
        tool="great_expectations", event="validation_result", payload=ruled, excluded=excluded
    )
emitter.close()
print(time.process_time() - started)
