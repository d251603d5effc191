"""Compile one module into its rows: a pair at each level, or one failure."""

import re
from dataclasses import asdict, replace
from pathlib import Path

from llearn.core import Failure, Module, Toolchain
from llearn.core.compiler import Action, compile_module
from llearn.core.dataset import Row
from llearn.core.process import scratch_folder
from llearn.corpus.layout import FAILURES, SIZE, SPEED, table_name
from llearn.corpus.licence import licence_of
from llearn.corpus.privacy import Redactor

_LEVELS = {SPEED: "-O3", SIZE: "-Oz"}
_EMIT_IR = ("-S", "-emit-llvm", "-fno-discard-value-names")
# Debug information would dwarf the code and record the local folder.
_DEBUG_FLAG = re.compile(r"-g(?!cc-)|-f(debug|file|macro)-prefix-map=|-frecord-")
# A fixed __DATE__ and __TIME__, so that the same input gives the same rows.
_ENVIRONMENT = {"SOURCE_DATE_EPOCH": "0"}
_ESCAPED_BYTES = "escape bytes that are not UTF-8"


def make_rows(module: Module, toolchain: Toolchain) -> dict[str, Row]:
    """Compile a module at both levels, and give its rows by table."""
    redact = Redactor(module.root, toolchain.prefix)
    flags = (redact.definition(flag) for flag in module.flags if not _DEBUG_FLAG.match(flag))
    current = replace(module, flags=tuple(flags))
    action = Action("corpus", (*_EMIT_IR, f"-ffile-prefix-map={Path.home()}=~"))
    includes: dict[str, None] = {}
    rows = {}
    for split, level in _LEVELS.items():
        with scratch_folder() as scratch:
            compiled = compile_module(
                current.at_level(level), toolchain, action, scratch, _ENVIRONMENT
            )
            current = compiled.module
            includes |= dict.fromkeys(compiled.includes)
            if compiled.failure:
                rows = {FAILURES: _failure_row(compiled.failure, module, redact)}
                break
            ir = compiled.output.read_bytes().decode(errors="backslashreplace")
            rows[table_name(module.language, split)] = _pair_row(current, ir, toolchain, redact)
    identity = {
        "path": redact(module.path),
        "module": redact(module.name),
        "includes": [redact(path) for path in includes],
        "fingerprint": module.fingerprint(toolchain, includes),
    }
    return {table: row | identity for table, row in rows.items()}


def _pair_row(module: Module, ir: str, toolchain: Toolchain, redact: Redactor) -> Row:
    text = (module.root / module.path).read_text("utf-8-sig", errors="surrogateescape")
    # An octal escape means the same byte in a string, and does no harm in a comment.
    source, escapes = re.subn("[\udc80-\udcff]", lambda byte: f"\\{ord(byte[0]) & 0xFF:o}", text)
    return {
        "Source_Code": source,
        "IR_Original": ir,
        "compiler": f"clang {toolchain.version}",
        "flags": [redact(word) for word in (*module.arguments, *_EMIT_IR)],
        "repairs": [redact(repair) for repair in module.repairs] + [_ESCAPED_BYTES] * bool(escapes),
        "licence": licence_of(source),
    }


def _failure_row(failure: Failure, module: Module, redact: Redactor) -> Row:
    row = {column: redact(text) for column, text in asdict(failure).items()}
    return row | {"language": module.language}
