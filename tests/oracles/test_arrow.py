"""Columns of each of Arrow's types, as pyarrow writes them."""

import pyarrow as pa
import pytest
from pyarrow import feather, parquet

TEXTS = [f"fièvre au jour{index}" for index in range(30)]
BYTES = [text.encode() for text in TEXTS]


def write(folder, extension, texts, labels):
    writer = parquet.write_table if extension == "parquet" else feather.write_feather
    writer(pa.table({"id": range(30), "text": texts, "labels": labels}), folder / f"notes.{extension}")
    spec = folder / "spec.toml"
    spec.write_text(f"data = {{ type = 'files', path = 'notes.{extension}' }}")
    return spec


@pytest.mark.parametrize("extension", ["parquet", "feather"])
@pytest.mark.parametrize("kind", [pa.binary(), pa.large_binary(), pa.binary_view(), "dictionary"], ids=str)
def test_bytes_are_read_as_text(export, tmp_path, extension, kind):
    texts = (
        pa.array(BYTES, pa.large_binary()).dictionary_encode()
        if kind == "dictionary"
        else pa.array(BYTES, kind)
    )
    labels = pa.array([[b"038.9"]] * 30, pa.list_(pa.large_binary()))
    found = export(write(tmp_path, extension, texts, labels))
    assert [(found[str(id)]["text"], found[str(id)]["labels"]) for id in range(30)] == [
        (text, ["038.9"]) for text in TEXTS
    ]


@pytest.mark.parametrize("extension", ["parquet", "feather"])
def test_icd_codes_in_a_column_of_integers_are_refused(export, tmp_path, extension):
    spec = write(tmp_path, extension, TEXTS, [[389, 4280]] * 30)
    with pytest.raises(RuntimeError, match="stored as numbers"):
        export(spec, "labels.code_system=icd9")
