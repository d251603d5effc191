"""The languages that llearn knows, and their files' suffixes."""

import re

C = "C"
CXX = "C++"
OBJECTIVE_C = "Objective-C"
LLVM_IR = "LLVM IR"
SUFFIXES = {
    C: (".c",),
    CXX: (".cpp", ".cc", ".cp", ".cxx", ".c++", ".C", ".CC", ".CPP", ".CXX"),
    "D": (".d",),
    "Fortran": (".f90", ".f95", ".f03", ".f08", ".f", ".for", ".F90", ".F95", ".F03", ".F08", ".F"),
    "Go": (".go",),
    "Haskell": (".hs", ".lhs"),
    "Nim": (".nim",),
    OBJECTIVE_C: (".m",),
    "Rust": (".rs",),
    "Swift": (".swift",),
    "Zig": (".zig",),
    LLVM_IR: (".ll", ".bc"),
}
LANGUAGE_OF_SUFFIX = {suffix: name for name, suffixes in SUFFIXES.items() for suffix in suffixes}
SOURCE_LANGUAGES = tuple(name for name in SUFFIXES if name != LLVM_IR)
CLANG_LANGUAGES = (C, CXX, OBJECTIVE_C)
LLVM_LANGUAGES = (*CLANG_LANGUAGES, LLVM_IR)
"""The languages that clang or llc compiles to machine code."""
X_OF_LANGUAGE = {C: "c", CXX: "c++", OBJECTIVE_C: "objective-c"}
"""What a compiler's option `-x` calls each language."""
_SPELLINGS = {"cpp": CXX, "cxx": CXX, "objc": OBJECTIVE_C, "golang": "Go"} | {
    name.lower().replace("-", ""): name for name in SOURCE_LANGUAGES
}


def language_called(name: str) -> str | None:
    """Recognise a language by a name such as `cpp`, `objective_c` or `C++14 (GCC 5.4)`."""
    return _SPELLINGS.get(re.sub(r"[\d(].*|[\s_-]", "", name.lower()))
