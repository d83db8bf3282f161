"""Turns a guide into the script that a reader would type."""

import re
import shlex
from pathlib import Path

from harness import beside_program

FOLDER = Path(__file__).parents[2] / "docs/guides"


def command(guide: str) -> list[str]:
    """Runs each `sh` block, and saves each `toml` block under the name in its first line."""
    lines = [f"PATH={shlex.quote(str(beside_program('clinlab').parent))}:$PATH"]
    for language, block in re.findall(r"^```(sh|toml)\n(.*?)^```", (FOLDER / guide).read_text(), re.S | re.M):
        name = block.splitlines()[0].removeprefix("# ")
        lines.append(block if language == "sh" else f"printf %s {shlex.quote(block)} > {shlex.quote(name)}")
    return ["bash", "-euo", "pipefail", "-c", "\n".join(lines)]
