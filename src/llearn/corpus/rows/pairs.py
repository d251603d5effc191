"""Compile one module into its rows: a pair at each level, or one failure."""

import re
import time
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass

from llearn.core import Failure, Module, Toolchain, UserError
from llearn.core.errors import OUTSIDE
from llearn.core.store.dataset import Row
from llearn.core.store.files import printable
from llearn.core.store.fingerprint import Provenance
from llearn.corpus.compile.language import Compiler, Task, Translation, local_path
from llearn.corpus.compile.shared import SharedScratch
from llearn.corpus.languages import LANGUAGES
from llearn.corpus.layout import FAILURES, INPUTS, table_name
from llearn.corpus.rows.licence import licence_of
from llearn.corpus.rows.privacy import Redactor
from llearn.corpus.rows.stored import inputs_row, tools_of

_ESCAPED_BYTES = "escape bytes that are not UTF-8"


def source_text(content: bytes) -> str:
    """A file's text with plain newlines and no byte-order mark. Stray bytes become surrogates."""
    return content.decode("utf-8-sig", "surrogateescape").replace("\r\n", "\n")


@dataclass(frozen=True)
class RowMaker:
    """Turns modules into rows, on this machine or on a worker of a cluster."""

    toolchain: Toolchain
    compilers: Mapping[str, Compiler]
    shared: SharedScratch
    common_headers: Collection[str]

    def __call__(self, module: Module) -> dict[str, Row]:
        """Compile a module, and map the name of each table to the module's row in it."""
        compiler = self.compilers[module.language]
        if not (compiler.program.exists() and module.root.exists()) and module.text is None:
            raise UserError(
                f"A worker lacks {compiler.program} or {module.root}.",
                "Give every machine the input and the compilers at the same paths.",
            )
        redact, started = Redactor(module.root, self.toolchain.prefix), time.time_ns()
        source, outcome = self._translate(module, compiler, redact)
        files = (*outcome.includes, *outcome.system_headers)
        tools = tools_of(self.toolchain, compiler.version)
        provenance = Provenance.of(module, tools, files, started)
        identity = {
            "path": printable(module.path),
            "module": module.name,
            "includes": [redact(path) for path in outcome.includes],
            "fingerprint": provenance.fingerprint,
        }
        rows = _rows(module, source, outcome, compiler, redact)
        rows[INPUTS] = inputs_row(provenance, compiler, redact)
        return {table: row | identity for table, row in rows.items()}

    def _translate(
        self, module: Module, compiler: Compiler, redact: Redactor
    ) -> tuple[str, Translation]:
        if failure := module.refused("corpus"):
            return "", Translation(failure)
        try:
            source = source_text(module.read())
        except OSError as error:
            reason = OUTSIDE if isinstance(error, PermissionError) else "unreadable"
            return "", Translation(Failure(module.path, "corpus", reason, f"{error.strerror}."))
        task = Task(
            module, source, compiler, self.toolchain, self.shared, redact, self.common_headers
        )
        return source, LANGUAGES[module.language].translate(task)


def _rows(
    module: Module, source: str, outcome: Translation, compiler: Compiler, redact: Redactor
) -> dict[str, Row]:
    levels = outcome.levels
    if not isinstance(levels, Failure) and any(
        redact.leaks(level.ir, source) for level in levels.values()
    ):
        levels = local_path(module)
    if isinstance(levels, Failure):
        row = {column: redact(text) for column, text in asdict(levels).items()}
        return {FAILURES: row | {"language": module.language}}
    # An octal escape means the same byte in a string, and does no harm in a comment.
    text, escapes = re.subn("[\udc80-\udcff]", lambda byte: f"\\{ord(byte[0]) & 0xFF:o}", source)
    repairs = [redact(repair) for repair in outcome.repairs]
    if escapes:
        repairs.append(_ESCAPED_BYTES)
    return {
        table_name(module.language, split): {
            "Source_Code": text,
            "IR_Original": level.ir,
            "compiler": compiler.version,
            "flags": list(map(printable, level.flags)),
            "script": printable(level.script),
            "repairs": repairs,
            "licence": licence_of(source) or module.licence,
        }
        for split, level in levels.items()
    }
