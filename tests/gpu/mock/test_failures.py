"""Each way in which a GPU can fail gives one sentence and a remedy, and stores nothing that it has spoilt."""

import json
import os
from pathlib import Path

import pytest

import mock_cuda
from harness import write_spec

SPEC = {
    "extends": "models/cnn",
    "data.type": "synthetic",
    "data.train_notes": 16,
    "data.valid_notes": 4,
    "data.test_notes": 4,
    "embedding.type": "random",
    "embedding.dimensions": 4,
    "encoder.filters": 4,
    "train.epochs": 3,
    "train.batch_size": 8,
}
RUN = ("run", "spec.toml", "--device=cuda")


def last_error(done):
    """The message and the remedy, which end the output."""
    message, remedy = done.stderr.splitlines()[-2:]
    assert message.startswith("error: ") and remedy.startswith("  help: "), done.stderr
    return message, remedy


def manifests(folder):
    return [json.loads(file.read_text()) for file in sorted(folder.glob("runs/spec/*/*/manifest.json"))]


def models(folder, runs="runs"):
    return [file.read_bytes() for file in sorted(folder.glob(f"{runs}/spec/*/*/model/weights.safetensors"))]


@pytest.mark.parametrize(
    ("variables", "cause", "advice"),
    [
        ({"LD_LIBRARY_PATH": ""}, "driver cannot be loaded", "nvidia-smi"),
        (
            {"MOCK_INIT_ERROR": 100, "CUDA_VISIBLE_DEVICES": "7"},
            "no CUDA device",
            "`CUDA_VISIBLE_DEVICES` is `7`",
        ),
        ({"MOCK_INIT_ERROR": 803}, "different versions", "restart"),
        ({"MOCK_INIT_ERROR": 34}, "stub", "LD_LIBRARY_PATH"),
        ({"MOCK_DRIVER": 11080}, "only CUDA 11.8", "525"),
        ({"CUDA_PATH": ""}, "no CUDA toolkit was found", "pip install 'nvidia-cuda-nvrtc==13.0.*'"),
        ({"MOCK_DRIVER": 12080}, "too new for the driver, which supports CUDA 12.8", "nvrtc-cu12==12.8.*"),
        ({"MOCK_SM": 70}, "cannot compile for the Mock GPU", "nvidia-cuda-nvrtc-cu12"),
        ({"MOCK_MIB": 1}, "memory is full", "nvidia-smi"),
        ({"MOCK_FAULT_AT": 1, "MOCK_DRIVER": 13990}, "CUDA_ERROR_ILLEGAL_ADDRESS", "another node"),
        (
            {"MOCK_BROKEN_CARD": 0, "CUDA_VISIBLE_DEVICES": 0},
            "a kernel gave a wrong answer",
            "may be too new",
        ),
        ({"CLINLAB_GPU_KERNELS": "fast"}, "`CLINLAB_GPU_KERNELS` is `fast`", "`plain`"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unfit_node_stops_a_run_as_doctor_says(counting, command, tmp_path, variables, cause, advice):
    write_spec(tmp_path, SPEC)
    doctor, run = command("doctor", "--device=cuda", **variables), command(*RUN, **variables)
    message, remedy = last_error(run)
    assert cause in message and advice in remedy
    assert (doctor.returncode, run.returncode, doctor.stderr.splitlines()) == (2, 2, [message, remedy])
    assert not manifests(tmp_path)


@pytest.mark.parametrize("variable", ["CUDA_HOME", "CONDA_PREFIX"])
def test_another_variable_can_name_the_toolkit(counting, command, variable):
    toolkit = os.environ["CUDA_PATH"]
    found = json.loads(
        command("doctor", "--device=cuda", "--json", CUDA_PATH="", **{variable: toolkit}).stdout
    )
    assert found["can_train"] and toolkit in found["nvrtc"] and toolkit in found["cublas"]


def test_the_libraries_that_come_with_pytorch_are_found_and_load(counting, command):
    environment = mock_cuda.pytorch_toolkit().parents[3]
    found = json.loads(
        command("doctor", "--device=cuda", "--json", CUDA_PATH="", VIRTUAL_ENV=environment).stdout
    )
    assert found["cublas"].startswith("13.") and str(environment) in found["cublas"]
    # The real cuBLAS cannot start on the mock.
    assert not found["can_train"]


def test_the_plain_kernels_need_no_cublas(counting, command, tmp_path):
    (tmp_path / "lib").mkdir()
    for library in Path(os.environ["CUDA_PATH"]).glob("lib/libnvrtc*"):
        (tmp_path / "lib" / library.name).symlink_to(library)
    write_spec(tmp_path, SPEC)
    assert "no cuBLAS 13 was found" in last_error(command(*RUN, CUDA_PATH=tmp_path))[0]
    assert command(*RUN, CUDA_PATH=tmp_path, CLINLAB_GPU_KERNELS="plain").returncode == 0
    assert manifests(tmp_path)[0]["attempts"][0]["gpu"]["kernels"] == "plain"


def test_the_manifest_names_the_card_and_its_software(counting, command, tmp_path):
    write_spec(tmp_path, SPEC)
    assert command(*RUN).returncode == 0
    gpu = manifests(tmp_path)[0]["attempts"][0]["gpu"]
    assert gpu.pop("nvrtc").startswith("13.") and gpu.pop("driver").endswith("CUDA 13.0")
    assert gpu == {
        "card": "Mock GPU, compute capability 9.0, 81920 MiB",
        "cublas": "13.0.0",
        "kernels": "fused",
    }


def test_a_run_that_is_out_of_memory_fails_and_its_worker_trains_the_next(counting, command, tmp_path):
    grid = {'sweep.grid."encoder.filters"': [8000, 4], "embedding.dimensions": 300}
    write_spec(tmp_path, SPEC | grid)
    done = command(*RUN, MOCK_MIB=128)
    assert (
        done.returncode == 1
        and "cuda:0 ran out of memory" in done.stderr
        and "train.batch_size" in done.stderr
    )
    assert sorted(manifest["status"] for manifest in manifests(tmp_path)) == ["failed", "finished"]
    assert len(models(tmp_path)) == 1


def test_a_tensor_past_32_bit_indices_is_refused(counting, command):
    done = command("bench", "laat-full", "--device=cuda", "--batch-size=140", "--tokens=4000")
    message, remedy = last_error(done)
    assert "2293760000 values" in message and "32-bit indices" in message and "train.batch_size" in remedy


def launches_of_a_whole_run(command, tmp_path):
    assert command(*RUN, "--runs=sound", MOCK_LOG=tmp_path / "log").returncode == 0
    return sum(json.loads(line)["launches"] for line in (tmp_path / "log").read_text().splitlines())


def test_a_fault_at_any_time_stores_no_result_and_the_run_resumes_to_the_same_model(
    executing, command, tmp_path
):
    write_spec(tmp_path, SPEC)
    launches = launches_of_a_whole_run(command, tmp_path)
    for number, fault in enumerate([3, *range(launches, 3, -launches // 5)]):
        runs = f"runs{number}"
        done = command(*RUN, f"--runs={runs}", MOCK_FAULT_AT=fault)
        assert done.returncode == 1 and "the GPU failed (" in last_error(done)[0]
        [manifest] = tmp_path.glob(f"{runs}/spec/*/*/manifest.json")
        assert json.loads(manifest.read_text())["status"] == "interrupted"
        assert not list(manifest.parent.glob("metrics.json"))
        assert command(*RUN, f"--runs={runs}").returncode == 0
        assert models(tmp_path, runs) == models(tmp_path, "sound")


def test_a_sweep_gives_the_run_of_a_failed_gpu_to_a_new_worker(executing, command, tmp_path):
    write_spec(tmp_path, SPEC | {"sweep.seeds": 2})
    fault = launches_of_a_whole_run(command, tmp_path) // 3
    done = command(*RUN, MOCK_FAULT_AT=fault, MOCK_FAULT_MARKER=tmp_path / "marker")
    assert done.returncode == 0 and "the run is queued again" in done.stderr
    assert models(tmp_path) == models(tmp_path, "sound") and len(models(tmp_path)) == 2


def test_a_run_that_breaks_every_worker_fails_in_the_end(counting, command, tmp_path):
    write_spec(tmp_path, SPEC | {"sweep.seeds": 2})
    done = command(*RUN, MOCK_FAULT_AT=20)
    assert done.returncode == 1 and done.stderr.count("the run is queued again") == 4
    assert "2 failed" in done.stderr and not models(tmp_path)


def test_a_sweep_goes_on_without_an_unfit_gpu_and_stops_without_any(counting, command, tmp_path):
    write_spec(tmp_path, SPEC | {"sweep.seeds": 3})
    none = command(*RUN, "--jobs=2", CUDA_VISIBLE_DEVICES="1", MOCK_BROKEN_CARD=1)
    assert none.returncode == 2 and none.stderr.count("wrong answer") == 1 and not manifests(tmp_path)
    done = command(*RUN, CUDA_VISIBLE_DEVICES="0,1", MOCK_BROKEN_CARD=1)
    assert done.returncode == 0 and done.stderr.count("continuing without worker 2") == 1
    assert [manifest["status"] for manifest in manifests(tmp_path)] == ["finished"] * 3
