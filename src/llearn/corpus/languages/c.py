"""C, with clang."""

from collections.abc import Iterator

from llearn.core import Failure
from llearn.core.project.languages import C
from llearn.corpus.compile.clang import Addition, ClangLanguage

_HEADERS = ("ctype", "limits", "math", "stdbool", "stdint", "stdio", "stdlib", "string")


class CLanguage(ClangLanguage):
    name = C

    def additions_for(self, failure: Failure | None, source: str) -> Iterator[Addition]:
        if failure is None or failure.reason == "undeclared name":
            flags = tuple(word for name in _HEADERS for word in ("-include", f"{name}.h"))
            yield Addition("include the standard headers", flags)
