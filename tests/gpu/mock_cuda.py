"""Builds the mock driver, cuBLAS, NVRTC and NCCL of `mock-cuda/`, and runs a command on them."""

import argparse
import importlib.util
import os
import subprocess
import sys
import tempfile
from pathlib import Path

SOURCES = Path(__file__).with_name("mock-cuda")


def pytorch_toolkit() -> Path:
    """The folder in which pip has put NVIDIA's libraries."""
    found = importlib.util.find_spec("nvidia")
    if found is None or not found.submodule_search_locations:
        raise RuntimeError("this Python has no NVIDIA packages; install tests/requirements.txt")
    return Path(next(iter(found.submodule_search_locations)))


def compile_library(library: Path, *arguments: object) -> None:
    library.parent.mkdir(parents=True, exist_ok=True)
    flags = ["-shared", "-fPIC", "-O2", "-Wall", "-Wextra", "-Werror"]
    subprocess.run(["gcc", *flags, "-o", library, *map(str, arguments)], check=True)


def build(folder: Path, executes: bool = False) -> dict[str, str]:
    """The environment in which a CUDA build of clinlab runs on the mock.

    One that `executes` runs each kernel on the host. The other has the real NVRTC compile it.
    """
    driver, libraries = folder / "driver", folder / "toolkit/lib"
    compile_library(driver / "libcuda.so", SOURCES / "driver.c", SOURCES / "execute.c")
    compile_library(libraries / "libcublas.so.13", SOURCES / "cublas.c", f"-L{driver}", "-lcuda")
    variables = {
        "LD_LIBRARY_PATH": driver,
        "CUDA_PATH": libraries.parent,
        "CLINLAB_KERNEL_CACHE": folder / "kernels",
    }
    if executes:
        compile_library(
            libraries / "libnvrtc.so.13", SOURCES / "nvrtc.c", f'-DCOMPILER="{SOURCES / "compile-for-host"}"'
        )
        compile_library(libraries / "libnccl.so.2", SOURCES / "nccl.c", f"-L{driver}", "-lcuda")
        variables["MOCK_HOST_KERNELS"] = folder
    else:
        for real in pytorch_toolkit().glob("cu13/lib/libnvrtc*"):
            (libraries / real.name).symlink_to(real)
        (libraries.parent / "include").symlink_to(pytorch_toolkit() / "cu13/include")
    # CubeCL sizes its pools by the card's memory, which is real where kernels are executed.
    return {name: str(path) for name, path in variables.items()} | ({"MOCK_MIB": "2048"} if executes else {})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--executes", action="store_true", help="run each kernel on the CPU")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        environment = os.environ | build(Path(scratch), arguments.executes)
        sys.exit(subprocess.run(arguments.command, env=environment, check=False).returncode)
