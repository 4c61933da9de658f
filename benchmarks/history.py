"""`import`, on copies of real results with times of their own."""

import json
from datetime import datetime, timedelta, timezone
from itertools import cycle

from benchmarks.rig import relay_command

START = datetime(2024, 1, 1, tzinfo=timezone.utc)


def importing(bench):
    results = [
        result
        for payload in bench.payloads
        for result in payload["kwargs"]["checkpoint_result"]["run_results"].values()
    ]
    for count in (100, bench.size(1_000)):
        with bench.pipeline() as pipeline:
            store = pipeline.folder / "validations"
            for number, result in zip(range(count), cycle(results)):
                moment = START + timedelta(hours=number)
                result["meta"]["run_id"]["run_time"] = moment.isoformat()
                # As GX lays them out.
                folder = store / "orders" / "__none__" / f"{moment:%Y%m%dT%H%M%S.%fZ}"
                folder.mkdir(parents=True)
                (folder / "batch.json").write_text(json.dumps(result, indent=2))
            usage = relay_command(pipeline, "import", store)
            assert len(pipeline.records()) == count
            bench.report(
                "`import`",
                f"{count:,} results: {usage}",
                "20 s for 10,000, 200 MB",
                usage.seconds < 1 + 20 * count / 10_000 and usage.megabytes < 200,
            )
