"""Packs what `gpu.py` needs on a node that has only PyTorch, and prints the archive's path."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import safetensors

from gpu_cases import CASES
from gpu_checks import reference

TESTS = Path(__file__).absolute().parents[1]
SCRIPTS = [
    "gpu",
    "gpu_cases",
    "gpu_checks",
    "harness",
    "invented_encoders",
    "invented_generators",
    "mock_cuda",
]
PEERS = ["step_time", "tables", "torch_models", "torch_step", "torch_writer"]
MOST_MIB = 55


def build(profile: str, features: str) -> dict[str, Path]:
    """The program and the tests of the operations, by name."""
    targets = ["--bin=clinlab", "--test=against_burn", "--message-format=json-render-diagnostics"]
    command = ["cargo", "build", "--locked", f"--profile={profile}", f"--features={features}", *targets]
    done = subprocess.run(command, cwd=TESTS.parent, stdout=subprocess.PIPE, check=True)
    messages = map(json.loads, done.stdout.splitlines())
    return {it["target"]["name"]: Path(it["executable"]) for it in messages if it.get("executable")}


def fill(kit: Path, programs: dict[str, Path]) -> None:
    (kit / "references").mkdir(parents=True)
    for name, program in programs.items():
        subprocess.run(["strip", "-o", kit / name, program], check=True)
    for script in SCRIPTS + PEERS:
        shutil.copy(next(TESTS.glob(f"*/{script}.py")), kit)
    # Its extension suits any recent Python, and PyTorch does not bring it.
    shutil.copytree(Path(safetensors.__file__).parent, kit / "safetensors")
    os.environ["CLINLAB"] = str(kit / "clinlab")
    for name in CASES:
        np.savez_compressed(kit / f"references/{name}.npz", allow_pickle=False, **reference(name, None))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=TESTS.parent / "dist/clinlab-gpu-kit.tar.xz")
    parser.add_argument("--profile", default="release", help="cargo's profile")
    parser.add_argument("--features", default="cuda")
    arguments = parser.parse_args()
    archive = arguments.output.absolute()
    archive.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        fill(Path(folder, "clinlab-gpu-kit"), build(arguments.profile, arguments.features))
        subprocess.run(["tar", "-C", folder, "-I", "xz -T0", "-cf", archive, "clinlab-gpu-kit"], check=True)
    size = archive.stat().st_size / 2**20
    print(f"{size:.1f} MiB, where a release build's kit may have {MOST_MIB}", file=sys.stderr)
    print(archive)
    # A kit of another profile is only for rehearsing, and is never copied to a node.
    return int(arguments.profile == "release" and size > MOST_MIB)


if __name__ == "__main__":
    sys.exit(main())
