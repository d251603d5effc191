"""Where a generated hook goes in a backend's files."""

import re
from pathlib import Path
from typing import NamedTuple

from llearn.backend.generation.generate import GeneratedHook
from llearn.backend.hooks.backend import Backend
from llearn.backend.source.outline import ClassHead

_ACCESS_LABELS = ("public", "protected", "private")
_INCLUDE = re.compile(r'^#include ["<].*(?<!\.inc")$', re.M)


class Insertion(NamedTuple):
    """Text to put into a file. The line and the column count from 0."""

    path: Path
    line: int
    column: int
    text: str


def insertions_for(generated: GeneratedHook, backend: Backend) -> list[Insertion]:
    """The edits that add a hook's declaration, definition and headers to a backend."""
    if backend.target.compiler == "GCC":
        return [_gcc_hook(generated, backend)]
    owner, name = backend.classes[generated.owner], generated.hook.rpartition("::")[2]
    head = next(c for c in backend.parsed.files[owner.path].classes if c.name == owner.name)
    insertions = []
    if all(method.name != name for method in owner.methods):
        insertions.append(_declaration(generated, backend, head))
    insertions.append(_definition(generated, backend, head))
    if generated.includes:
        insertions.append(_includes(generated, backend))
    return insertions


def _insert(backend: Backend, path: str, offset: int, text: str) -> Insertion:
    before = backend.parsed.files[path].source.text[:offset]
    line, column = before.count("\n"), len(before.rpartition("\n")[2])
    return Insertion(backend.target.folder / path, line, column, text)


def _gcc_hook(generated: GeneratedHook, backend: Backend) -> Insertion:
    """The function and its macro must come before `targetm` is initialised from the macros."""
    files = backend.parsed.files
    path = max(files, key=lambda path: "TARGET_INITIALIZER" in files[path].source.tokens)
    text = files[path].source.text
    targetm = re.search(r"^struct gcc_target targetm", text, re.M)
    offset = targetm.start() if targetm else len(text)
    return _insert(backend, path, offset, f"{generated.code}\n\n{generated.declaration}\n\n")


def _declaration(generated: GeneratedHook, backend: Backend, head: ClassHead) -> Insertion:
    """The declaration goes at the end of the class, in a public section."""
    header = backend.classes[generated.owner].path
    source = backend.parsed.files[header].source
    members = source.tokens[source.tokens.index("{", head.first) : head.closing]
    labels = [token for token in members if token in _ACCESS_LABELS]
    text = f"\n{generated.declaration}".replace("\n", "\n  ") + "\n"
    if labels and labels[-1] != "public":
        text = f"\npublic:{text}"
    return _insert(backend, header, source.starts[head.closing], text)


def _definition(generated: GeneratedHook, backend: Backend, head: ClassHead) -> Insertion:
    """The definition goes after the class's last out-of-line method, or else after the class."""
    path = backend.file_for(generated.owner)
    file = backend.parsed.files[path]
    methods = [f for f in file.definitions if f.owner == generated.owner and not f.inline]
    after_class = min(head.closing + 1, len(file.source.tokens) - 1)
    last_token = methods[-1].stop - 1 if methods else after_class
    code = f"inline {generated.code}" if path.endswith(".h") else generated.code
    return _insert(backend, path, file.source.end(last_token), f"\n\n{code}")


def _includes(generated: GeneratedHook, backend: Backend) -> Insertion:
    """New headers go after those that the file includes before its first token."""
    path = backend.file_for(generated.owner)
    source = backend.parsed.files[path].source
    offset = max((match.end() for match in _INCLUDE.finditer(source.trivia(0))), default=0)
    text = "".join(f'\n#include "{header}"' for header in generated.includes)
    return _insert(backend, path, offset, text)
