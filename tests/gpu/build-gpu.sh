# Sourced by the checks without a GPU. Builds $CLINLAB, and the tests of the operations as $operation_tests.
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
export PYTHON="${PYTHON:-python3}"
scratch="$(mktemp -d)"
trap 'rm -rf "$scratch"' EXIT

programs="$(PYTHONPATH=tests/support:tests/gpu "$PYTHON" -c 'import gpu_kit; it = gpu_kit.build("emulated", "cuda,wgpu"); print(it["clinlab"], it["against_burn"], sep="\n")')"
{ read -r CLINLAB && read -r operation_tests; } <<<"$programs"
export CLINLAB
