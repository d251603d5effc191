"""Objective-C, with clang and GNUstep's Foundation."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from llearn.core import Failure
from llearn.core.project.languages import OBJECTIVE_C
from llearn.corpus.compile.clang import Addition, ClangLanguage
from llearn.corpus.compile.language import Compiler

_FOUNDATION = Path("/usr/include/GNUstep")
# GNUstep's headers include objc/blocks_runtime.h for blocks, and GCC's runtime lacks it.
_BLOCKS_RUNTIME = """\
void *_Block_copy(const void *);
void _Block_release(const void *);
#define Block_copy(block) ((__typeof(block))_Block_copy((const void *)(block)))
#define Block_release(block) _Block_release((const void *)(block))
"""


class ObjectiveC(ClangLanguage):
    name = OBJECTIVE_C
    advice = "Install GNUstep's Foundation (on Debian, gobjc and libgnustep-base-dev)."

    def complete(self, compiler: Compiler) -> Compiler | None:
        runtime = max(Path("/usr/lib/gcc").glob("*/*/include/objc"), default=None)
        if runtime is None or not (_FOUNDATION / "Foundation").is_dir():
            return None
        return replace(compiler, library=runtime.parent)

    def base_flags(self, compiler: Compiler) -> tuple[str, ...]:
        headers = (f"-isystem{_FOUNDATION}", f"-idirafter{compiler.library}")
        strings = "-fconstant-string-class=NSConstantString"
        return (*headers, strings, "-fobjc-runtime=gcc", "-fobjc-exceptions")

    def additions_for(self, failure: Failure | None, source: str) -> Iterator[Addition]:
        flags = ("-fobjc-runtime=gnustep-1.9", "-fblocks", "-isystem", "$work")
        files = {"objc/blocks_runtime.h": _BLOCKS_RUNTIME}
        if failure is None or failure.reason != "missing header":
            yield Addition("use the runtime that has blocks", flags, files)
        if failure is None or failure.reason == "undeclared name":
            yield Addition(
                "import Foundation", (*flags, "-include", "Foundation/Foundation.h"), files
            )
