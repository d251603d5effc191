"""Where a generated hook goes in a backend's files."""

import re
from pathlib import Path
from typing import NamedTuple

from llearn.backend.generation.generate import Generated
from llearn.backend.hooks.backend import Backend


class Insertion(NamedTuple):
    """Text to put into a file, at a line and a character from 0."""

    path: Path
    line: int
    column: int
    text: str


def insertions_for(generated: Generated, backend: Backend) -> list[Insertion]:
    """Where a hook's declaration, definition and headers go."""
    files, folder = backend.reading.files, backend.target.folder

    def at(path: str, offset: int, text: str) -> Insertion:
        before = files[path].source.text[:offset]
        return Insertion(folder / path, before.count("\n"), len(before.rpartition("\n")[2]), text)

    if backend.target.compiler == "GCC":
        path = max(files, key=lambda path: "TARGET_INITIALIZER" in files[path].source.tokens)
        table = re.search(r"^struct gcc_target targetm|\Z", files[path].source.text, re.M)
        return [
            at(
                path,
                table.start() if table else 0,
                f"{generated.code}\n\n{generated.declaration}\n\n",
            )
        ]
    owner, name = generated.owner, generated.hook.rpartition("::")[2]
    header, path = backend.classes[owner].path, backend.file_for(owner)
    head = next(each for each in files[header].classes if each.name == owner)
    source, found = files[header].source, []
    if all(method.name != name for method in backend.classes[owner].methods):
        labels = [
            t
            for t in source.tokens[source.tokens.index("{", head.first) : head.closing]
            if t in ("public", "protected", "private")
        ]
        declaration = "\npublic:" * (
            labels[-1:] not in ([], ["public"])
        ) + f"\n{generated.declaration}".replace("\n", "\n  ")
        found.append(at(header, source.starts[head.closing], f"{declaration}\n"))
    ends = [
        f.stop - 1 for f in files[path].functions if f.owner == owner and f.defined and not f.inline
    ]
    last = ends[-1] if ends else min(head.closing + 1, len(source.tokens) - 1)
    inline = "inline " * path.endswith(".h")
    found.append(at(path, files[path].source.end(last), f"\n\n{inline}{generated.code}"))
    if generated.includes:
        includes = [
            m.end()
            for m in re.finditer(
                r'^#include ["<].*(?<!\.inc")$',
                files[path].source.text[: files[path].source.starts[0]],
                re.M,
            )
        ]
        found.append(
            at(
                path,
                max(includes, default=0),
                "".join(f'\n#include "{each}"' for each in generated.includes),
            )
        )
    return found
