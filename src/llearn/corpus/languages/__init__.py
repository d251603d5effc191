"""One small file for each language."""

from llearn.corpus.compile.language import SourceLanguage
from llearn.corpus.languages.c import CLanguage
from llearn.corpus.languages.cxx import Cxx
from llearn.corpus.languages.d import D
from llearn.corpus.languages.fortran import Fortran
from llearn.corpus.languages.go import Go
from llearn.corpus.languages.haskell import Haskell
from llearn.corpus.languages.nim import Nim
from llearn.corpus.languages.objective_c import ObjectiveC
from llearn.corpus.languages.rust import Rust
from llearn.corpus.languages.swift import Swift
from llearn.corpus.languages.zig import Zig

_ALL = (
    CLanguage(),
    Cxx(),
    D(),
    Fortran(),
    Go(),
    Haskell(),
    Nim(),
    ObjectiveC(),
    Rust(),
    Swift(),
    Zig(),
)
LANGUAGES: dict[str, SourceLanguage] = {language.name: language for language in _ALL}
