"""Every link leads somewhere, and the manual's lists agree with the project."""

import os
import re
from pathlib import Path

from convalesce_relay.cli import COMMANDS

ROOT = Path(__file__).parents[2]
CODE_BLOCK = re.compile(r"^ *```.*?^ *```", re.DOTALL | re.MULTILINE)
LINK = re.compile(r"\]\((?![a-z]+:)([^)\s]+)\)")
MENTION = re.compile(r"(?<![\w/])(?:docs/[\w/-]+|README)\.md(?:#[\w-]+)?")
TEXT_SUFFIXES = {".md", ".py", ".yml", ".yaml", ".json", ".toml", ".txt", ".tpl", ".avsc", ""}


def project_files():
    for folder, folders, names in os.walk(ROOT):
        folders[:] = [name for name in folders if not name.startswith((".", "__", "build"))]
        paths = (Path(folder, name) for name in names if not name.startswith("."))
        yield from (path for path in paths if path.suffix in TEXT_SUFFIXES)


def prose(page):
    return CODE_BLOCK.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    """Names each heading as GitHub does."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(file):
    """Gives each link's file and anchor. Outside Markdown, a path starts at the project's root."""
    if file.suffix == ".md":
        start, found = file.parent, LINK.findall(prose(file))
    else:
        start, found = ROOT, MENTION.findall(file.read_text(encoding="utf-8", errors="replace"))
    for link in found:
        path, _, anchor = link.partition("#")
        yield (start / path).resolve() if path else file, anchor


def test_every_link_leads_to_a_file_and_its_heading():
    found = [(file, *link) for file in project_files() for link in links(file)]
    broken = [
        f"{file.relative_to(ROOT)}: {target}#{anchor}"
        for file, target, anchor in found
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert {file.suffix for file, _, _ in found} >= {".md", ".py"}
    assert broken == []


def test_the_readme_lists_every_guide():
    listed = {target for target, _ in links(ROOT / "README.md")}
    assert set((ROOT / "docs/guides").resolve().iterdir()) - listed == set()


def test_the_architecture_names_modules_that_exist():
    named = re.findall(r"`(\w+/\w+)`", prose(ROOT / "docs/contributing/architecture.md"))
    modules = {f"{file.parent.name}/{file.stem}" for file in project_files()}
    assert named
    assert set(named) - modules == set()


def test_the_reference_lists_every_command():
    table = prose(ROOT / "docs/commands.md")
    assert set(COMMANDS) - set(re.findall(r"^\| \[?`(\w+)", table, re.MULTILINE)) == set()
