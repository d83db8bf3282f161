"""benchmarks/results.py rewrites the tables of the results page, and nothing else."""

import os
import subprocess
import sys
from pathlib import Path

import results

PAGE = """# Results

<!-- summary -->
<!-- end of summary -->

## Linking

Before.

<!-- measure: task_scores.py linking -->
| old |
<!-- measured: an earlier build -->

## Someone's table

<!-- measure: task_scores.py no-such-table -->
| kept |
<!-- measured: an earlier build -->

After.
"""


def test_every_table_names_a_script_and_the_summary_is_current():
    page = (results.ROOT / "docs/results.md").read_text()
    commands = [table["command"] for table in results.TABLE.finditer(page)]
    assert len(commands) == len(set(commands)) == page.count("<!-- measure:") == page.count("<!-- measured:")
    assert all(Path(results.__file__).with_name(command.split()[0]).exists() for command in commands)
    assert results.SUMMARY.search(page)[0] == results.summary(page)


def test_a_table_is_measured_once_and_a_failed_one_is_kept(tmp_path, unpacked):
    page = tmp_path / "results.md"
    page.write_text(PAGE)

    def run(*flags):
        command = [sys.executable, results.__file__, "--page", page, "--work", tmp_path / "work", *flags]
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), "CLINLAB_DATA": str(unpacked)}
        return subprocess.run(command, capture_output=True, text=True, env=environment, check=False)

    done, text = run(), page.read_text()
    assert done.returncode == 1 and "no-such-table` failed" in done.stderr
    assert "| PubMedQA to BC5CDR | 2,431 | 14,455 |" in text and "| old |" not in text
    assert all(kept in text for kept in ["Before.", "| kept |", "After."])
    assert "| an earlier build | [Someone's table](#someones-table) |" in text
    assert run("--dry-run").stdout == "task_scores.py no-such-table\n"
    assert run("--dry-run", "--again", "linking").stdout == "task_scores.py linking\n"
