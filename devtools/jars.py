"""Java programs for tests, from jars that Maven resolves."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def java_available() -> bool:
    return all(shutil.which(program) for program in ("java", "mvn"))


def classpath(name: str) -> str:
    """The dependencies of `devtools/poms/<name>.xml`, fetched on first use."""
    folder = ROOT / ".jars" / name
    if not folder.exists():
        folder.parent.mkdir(exist_ok=True)
        # Filled aside, so that an interrupted download is never taken for a whole one.
        staging = Path(tempfile.mkdtemp(dir=folder.parent))
        pom = ROOT / "devtools" / "poms" / f"{name}.xml"
        goal = ["dependency:copy-dependencies", f"-DoutputDirectory={staging}"]
        subprocess.run(["mvn", "--quiet", "--batch-mode", "-f", str(pom), *goal], check=True)
        if folder.exists():
            shutil.rmtree(staging)
        else:
            staging.rename(folder)
    return f"{folder}{os.sep}*"
