import os
import subprocess

import pytest

import mock_cuda
from harness import program


@pytest.fixture(scope="session")
def mocks(tmp_path_factory):
    return {
        executes: mock_cuda.build(tmp_path_factory.mktemp("mock"), executes) for executes in (False, True)
    }


def use(monkeypatch, variables):
    # No other toolkit may be within reach.
    for name in ("CUDA_HOME", "VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONPATH", "CUDA_VISIBLE_DEVICES"):
        monkeypatch.delenv(name, raising=False)
    for name, value in {**variables, "PATH": "/usr/bin:/bin"}.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def counting(mocks, monkeypatch):
    """The mock on which the real NVRTC compiles each kernel, and none is run."""
    use(monkeypatch, mocks[False])


@pytest.fixture
def executing(mocks, monkeypatch):
    """The mock that runs each kernel on the host."""
    use(monkeypatch, mocks[True])


@pytest.fixture
def command(tmp_path):
    """Runs clinlab in the test's folder, with more variables, whatever its exit status."""

    def run(*arguments, **variables):
        environment = os.environ | {name: str(value) for name, value in variables.items()}
        done = subprocess.run(
            [program(), *map(str, arguments)],
            env=environment,
            cwd=tmp_path,
            capture_output=True,
            text=True,
            check=False,
        )
        assert "panicked" not in done.stderr
        return done

    return run
