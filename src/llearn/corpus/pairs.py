"""Compile one module into its rows: a pair at each level, or one failure."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import asdict, dataclass

from llearn.core import Failure, Module, Toolchain, UserError
from llearn.core.compiler import OUTSIDE
from llearn.core.dataset import Row
from llearn.core.storage import printable
from llearn.corpus.language import Compiler, Outcome, Task, local_path
from llearn.corpus.languages import LANGUAGES
from llearn.corpus.layout import FAILURES, table_name
from llearn.corpus.licence import licence_of
from llearn.corpus.privacy import Redactor
from llearn.corpus.shared import SharedScratch

_ESCAPED_BYTES = "escape bytes that are not UTF-8"


def source_text(content: bytes) -> str:
    """A file's text with plain newlines and no byte-order mark. Stray bytes become surrogates."""
    return content.decode("utf-8-sig", "surrogateescape").replace("\r\n", "\n")


def fingerprint(
    module: Module, includes: Iterable[str], compiler: Compiler, toolchain: Toolchain
) -> str:
    """A digest of all that a module's rows depend on."""
    compilers = f"{toolchain.fingerprint} {compiler.version} {module.limits.confined}"
    return module.fingerprint(compilers, includes)


@dataclass(frozen=True)
class RowMaker:
    """Turns modules into rows, on this machine or on a worker of a cluster."""

    toolchain: Toolchain
    compilers: Mapping[str, Compiler]
    shared: SharedScratch
    common_headers: Collection[str]

    def __call__(self, module: Module) -> dict[str, Row]:
        """Give a module's rows by table."""
        compiler = self.compilers[module.language]
        if not (compiler.program.exists() and module.root.exists()) and module.text is None:
            raise UserError(
                f"A worker lacks {compiler.program} or {module.root}.",
                "Give every machine the input and the compilers at the same paths.",
            )
        redact = Redactor(module.root, self.toolchain.prefix)
        try:
            source = source_text(module.read())
        except OSError as error:
            reason = OUTSIDE if isinstance(error, PermissionError) else "unreadable"
            source, outcome = (
                "",
                Outcome(Failure(module.path, "corpus", reason, f"{error.strerror}.")),
            )
        else:
            task = Task(
                module, source, compiler, self.toolchain, self.shared, redact, self.common_headers
            )
            outcome = LANGUAGES[module.language].translate(task)
        identity = {
            "path": printable(module.path),
            "module": module.name,
            "includes": [redact(path) for path in outcome.includes],
            "fingerprint": fingerprint(module, outcome.includes, compiler, self.toolchain),
        }
        rows = _rows(module, source, outcome, compiler, redact)
        return {table: row | identity for table, row in rows.items()}


def _rows(
    module: Module, source: str, outcome: Outcome, compiler: Compiler, redact: Redactor
) -> dict[str, Row]:
    levels = outcome.levels
    if not isinstance(levels, Failure) and any(
        redact.leaks(made.ir, source) for made in levels.values()
    ):
        levels = local_path(module)
    if isinstance(levels, Failure):
        row = {column: redact(text) for column, text in asdict(levels).items()}
        return {FAILURES: row | {"language": module.language}}
    # An octal escape means the same byte in a string, and does no harm in a comment.
    text, escapes = re.subn("[\udc80-\udcff]", lambda byte: f"\\{ord(byte[0]) & 0xFF:o}", source)
    return {
        table_name(module.language, split): {
            "Source_Code": text,
            "IR_Original": level.ir,
            "compiler": compiler.version,
            "flags": list(map(printable, level.flags)),
            "script": printable(level.script),
            "repairs": list(map(redact, outcome.repairs)) + [_ESCAPED_BYTES] * bool(escapes),
            "licence": licence_of(source) or module.licence,
        }
        for split, level in levels.items()
    }
