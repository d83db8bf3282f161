"""Measures the tables of docs/results.md with the program that $CLINLAB names, and writes them there.

A table stands between a `measure` comment, which names its script, and a `measured` comment, which names the
build and the machine. A table that this build has measured on this machine is skipped, so repeating the
command resumes it.
"""

import argparse
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

from harness import program
from tables import progress

ROOT = Path(__file__).absolute().parents[2]
TABLE = re.compile(
    r"<!-- measure: (?P<command>[^\n]*) -->\n.*?<!-- measured: (?P<origin>[^\n]*) -->", re.DOTALL
)
SUMMARY = re.compile(r"(?<=<!-- summary -->\n).*?(?=<!-- end of summary -->)", re.DOTALL)
HEADING = re.compile(r"^#+ (.*)$", re.MULTILINE)


def this_build() -> str:
    version = subprocess.check_output([program(), "--version"], text=True)
    return re.sub(r"(commit \w{7})\w*", r"\1", version.strip()).replace(", features: none", "")


def this_machine() -> str:
    cpu = dict(re.findall(r"^(model name|flags)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    vectors = "AVX-512" if "avx512f" in cpu["flags"] else "AVX2" if "avx2" in cpu["flags"] else "no AVX2"
    return f"{len(os.sched_getaffinity(0))} cores of an {cpu['model name']} with {vectors}"


def summary(page: str) -> str:
    """Says which build and machine measured which sections."""
    links = defaultdict[str, dict[str, None]](dict)
    for table in TABLE.finditer(page):
        heading = HEADING.findall(page, 0, table.start())[-1]
        anchor = re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")
        links[table["origin"]][f"[{heading}](#{anchor})"] = None
    if len(links) == 1:
        return f"\nEvery table was measured with {next(iter(links))}.\n\n"
    rows = "".join(f"| {origin} | {', '.join(sections)} |\n" for origin, sections in links.items())
    return f"\n| Measured with | Sections |\n|---|---|\n{rows}\n"


def with_table(page: str, command: str, text: str, origin: str) -> str:
    """The page with `text` as the output of `command`."""
    table = f"<!-- measure: {command} -->\n\n{text.strip()}\n\n<!-- measured: {origin} -->"
    page = TABLE.sub(lambda found: table if found["command"] == command else found[0], page)
    return SUMMARY.sub(lambda _: summary(page), page)


def measure(command: str, work: Path) -> str | None:
    """What the script prints, or nothing if it fails."""
    script, *arguments = shlex.split(command)
    line = [sys.executable, str(Path(__file__).absolute().with_name(script)), *arguments]
    done = subprocess.run(line, cwd=work, stdout=subprocess.PIPE, text=True, check=False)
    progress(done.stdout)
    return done.stdout if done.returncode == 0 else None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "only", nargs="*", help="measure only the tables whose command has one of these words"
    )
    parser.add_argument("--again", action="store_true", help="also measure the tables that are up to date")
    parser.add_argument("--dry-run", action="store_true", help="list the commands that would be run")
    parser.add_argument("--page", type=Path, default=ROOT / "docs/results.md")
    parser.add_argument("--work", type=Path, default=ROOT / "target/results", help="where the runs are kept")
    arguments = parser.parse_args()

    # The scripts run in another folder.
    os.environ["CLINLAB"] = os.path.abspath(shutil.which(program()) or sys.exit(f"{program()} is no program"))
    os.environ["CLINLAB_DATA"] = os.path.abspath(os.environ.get("CLINLAB_DATA", "data"))
    origin, failed = f"{this_build()}, on {this_machine()}", []
    # A folder of its own, so that no run of another build or machine is reused.
    work = arguments.work / re.sub(r"\W+", "-", origin)

    for table in TABLE.finditer(arguments.page.read_text()):
        command = table["command"]
        is_chosen = not arguments.only or not set(arguments.only).isdisjoint(command.split())
        if not is_chosen or (table["origin"] == origin and not arguments.again):
            continue
        print(command, flush=True)
        if arguments.dry_run:
            continue
        work.mkdir(parents=True, exist_ok=True)
        if text := measure(command, work):
            # The page is read again, since its text may have been edited in the meantime.
            arguments.page.write_text(with_table(arguments.page.read_text(), command, text, origin))
        else:
            failed.append(command)
    for command in failed:
        progress(f"error: `{command}` failed, so its table is as it was")
    return int(bool(failed))


if __name__ == "__main__":
    raise SystemExit(main())
