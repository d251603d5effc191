import pytest

from llearn.blocks import read_blocks


@pytest.fixture(scope="module")
def read(tmp_path_factory, toolchain):
    folder = tmp_path_factory.mktemp("inputs")

    def rows(content, name="input"):
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return [
            row for part in read_blocks(folder / name, llvm=toolchain) for row in part.to_pylist()
        ]

    return rows
