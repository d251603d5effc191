import json
import subprocess

import pyarrow.parquet as pq
import pytest

pytestmark = pytest.mark.reference
CMAKE = {
    "fmt": ("fmt", "-DFMT_TEST=OFF", "-DFMT_DOC=OFF"),
    "leveldb": ("leveldb", "-DLEVELDB_BUILD_TESTS=OFF", "-DLEVELDB_BUILD_BENCHMARKS=OFF"),
    "zstd": ("zstd/build/cmake", "-DZSTD_BUILD_SHARED=OFF", "-DZSTD_LEGACY_SUPPORT=OFF"),
}


def study(llearn, path, output):
    summary = json.loads(llearn("study", path, "-o", output, "--json").stdout)
    assert pq.read_table(output / "blocks.parquet")["predicted_cycles"].null_count == 0
    assert summary["traces"] == sum(summary["pairs"].values())
    assert (output / "report.html").stat().st_size < 3 << 20
    return summary


@pytest.mark.parametrize(("name", "failed"), [("lua", []), ("zlib", ["contrib/minizip/iowin32.c"])])
def test_a_folder(sources, llearn, snapshot, tmp_path, name, failed):
    before = snapshot(sources / "projects" / name)
    summary = study(llearn, sources / "projects" / name, tmp_path)
    assert [failure["path"] for failure in summary["failures"]] == failed
    assert snapshot(sources / "projects" / name) == before


@pytest.mark.parametrize("name", CMAKE)
def test_every_entry_of_a_database_gives_a_pair(sources, llearn, tmp_path, name):
    folder, *options = CMAKE[name]
    configure = ["cmake", "-S", sources / "projects" / folder, "-B", tmp_path / "build", *options]
    subprocess.run([*configure, "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON"], check=True)
    # The sources are outside the build's folder, so the database has to be named to reach them.
    database = tmp_path / "build/compile_commands.json"
    entries = json.loads(database.read_text())
    summary = study(llearn, database, tmp_path / "out")
    assert summary["failures"] == []
    assert sum(summary["pairs"].values()) == sum(not e["file"].endswith(".S") for e in entries)
