"""Builds the mock driver and cuBLAS of `mock-cuda/`, around the real NVRTC that comes with PyTorch."""

import importlib.util
import subprocess
from pathlib import Path

SOURCES = Path(__file__).with_name("mock-cuda")


def pytorch_toolkit() -> Path:
    """The folder in which pip has put NVIDIA's libraries."""
    found = importlib.util.find_spec("nvidia")
    if found is None or not found.submodule_search_locations:
        raise RuntimeError("this Python has no NVIDIA packages; install tests/requirements.txt")
    return Path(next(iter(found.submodule_search_locations)))


def build(folder: Path) -> dict[str, str]:
    """The environment in which a CUDA build of clinlab runs on the mock."""
    driver, libraries = folder / "driver", folder / "toolkit/lib"
    for each in (driver, libraries):
        each.mkdir(parents=True)
    compile_c = ["cc", "-shared", "-fPIC", "-O1", "-Wall", "-Wextra", "-Werror", "-o"]
    subprocess.run([*compile_c, driver / "libcuda.so", SOURCES / "driver.c"], check=True)
    [nvrtc] = pytorch_toolkit().glob("*/lib/libnvrtc.so.*")
    cublas = libraries / nvrtc.name.replace("nvrtc", "cublas")
    subprocess.run([*compile_c, cublas, SOURCES / "cublas.c", f"-L{driver}", "-lcuda"], check=True)
    for real in nvrtc.parent.glob("libnvrtc*"):
        (libraries / real.name).symlink_to(real)
    (libraries.parent / "include").symlink_to(nvrtc.parents[1] / "include")
    return {
        "LD_LIBRARY_PATH": str(driver),
        "CUDA_PATH": str(libraries.parent),
        "CLINLAB_KERNEL_CACHE": str(folder / "kernels"),
    }
