"""A language server that runs beside clangd: completions, siblings on hover, and missing hooks."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lsprotocol import types
from pygls import uris
from pygls.lsp.server import LanguageServer
from pygls.workspace import TextDocument

from llearn import __version__
from llearn.backend.editor.editor import Editor
from llearn.backend.generation.generate import Generated, checker_for, generate_hook
from llearn.backend.generation.insertions import insertions_for
from llearn.backend.hooks.backend import Backend
from llearn.backend.hooks.missing import missing_hooks
from llearn.backend.hooks.siblings import Siblings, find_siblings
from llearn.backend.index.file import Index
from llearn.core import Toolchain, UserError

_ACTIONS, _GROUPS_SHOWN, _LINES_SHOWN = 8, 3, 25
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")


class Server:
    """Translates between the protocol and an `Editor`."""

    def __init__(
        self, index: Index, toolchain: Toolchain | None, model: Path | None = None
    ) -> None:
        # Whole texts, since pygls would also break lines at the form feeds in GCC's files.
        self.lsp = LanguageServer("llearn", __version__, types.TextDocumentSyncKind.Full)
        self._editor, self._toolchain = Editor(index, self._unsaved, model), toolchain
        triggers = types.CompletionOptions(trigger_characters=[" ", "(", ".", ">"])
        actions = types.CodeActionOptions([types.CodeActionKind.QuickFix], resolve_provider=True)
        # pygls marks each handler, which a bound method does not allow.
        self.lsp.feature(types.TEXT_DOCUMENT_COMPLETION, triggers)(lambda p: self.complete(p))
        self.lsp.feature(types.TEXT_DOCUMENT_HOVER)(lambda p: self.hover(p))
        self.lsp.feature(types.TEXT_DOCUMENT_CODE_ACTION, actions)(lambda p: list(self.actions(p)))
        self.lsp.feature(types.CODE_ACTION_RESOLVE)(self.lsp.thread()(lambda p: self.resolve(p)))
        self.lsp.feature(types.INITIALIZED)(lambda _: self._editor.warm_up())

    def _document(self, path: Path) -> TextDocument | None:
        documents = self.lsp.workspace.text_documents.values()
        return next((document for document in documents if Path(document.path) == path), None)

    def _unsaved(self, path: Path) -> str | None:
        document = self._document(path)
        return re.sub(r"\r\n?", "\n", document.source) if document else None

    def _around(self, uri: str, position: types.Position) -> tuple[Path, str, str]:
        """A document's path, its text before a position, and its text after."""
        document = self.lsp.workspace.get_text_document(uri)
        lines = _LINE.findall(document.source)
        line = "".join(lines[position.line : position.line + 1]).rstrip("\r\n")
        column = next(
            (n for n in range(len(line)) if self._units(line[:n]) >= position.character), len(line)
        )
        return (
            Path(document.path),
            "".join(lines[: position.line]) + line[:column],
            "\n".join([line[column:], "".join(lines[position.line + 1 :])]),
        )

    def _units(self, text: str) -> int:
        return int(self.lsp.workspace.position_codec.client_num_units(text))

    def complete(self, params: types.CompletionParams) -> types.CompletionList:
        """Offer the rest of the statement, if nothing but closing brackets follows the cursor."""
        path, before, after = self._around(params.text_document.uri, params.position)
        closers = re.match(r"([)\];]*)[ \t]*(//|\n)", after)
        if not closers or not (found := self._editor.complete(path, before, after)):
            return types.CompletionList(is_incomplete=True, items=[])
        line, column = params.position.line, params.position.character
        begun = before[len(before) - found.replaces :]
        span = types.Range(
            types.Position(line, column - self._units(begun)),
            types.Position(line, column + len(closers[1])),
        )
        item = types.CompletionItem(
            found.text.strip(),
            kind=types.CompletionItemKind.Text,
            detail=f"llearn, {found.confidence:.0%}",
            insert_text_format=types.InsertTextFormat.PlainText,
            text_edit=types.TextEdit(span, found.text),
        )
        return types.CompletionList(is_incomplete=True, items=[item])

    def hover(self, params: types.HoverParams) -> types.Hover | None:
        """Show the hook under the cursor, or the one that GCC's function there implements."""
        path, before, after = self._around(params.text_document.uri, params.position)
        word = re.findall(r"\w*\Z", before[-200:])[0] + re.findall(r"^\w*", after)[0]
        target, index = self._editor.target_of(path), self._editor.index
        macros = (
            re.findall(rf"define\s+(TARGET_\w+)[\s\\]+{word}\b", self._unsaved(path) or "")
            if word
            else []
        )
        name = [*macros, word][0]
        if not any(hook.declarations[0].name == name for hook in index.hooks.values()):
            return None
        found = find_siblings(name, index, leaving_out=target.name if target else "")
        return types.Hover(types.MarkupContent(types.MarkupKind.Markdown, _as_markdown(found)))

    def actions(self, params: types.CodeActionParams) -> Iterator[types.CodeAction]:
        """Offer the hooks that the classes of this file need most."""
        path = Path(uris.to_fs_path(params.text_document.uri) or "")
        target = self._editor.target_of(path)
        if not target or not self._editor.index.implemented(target.compiler):
            return
        backend, file = self._editor.backend(target), self._editor.outline_of(path)
        owners = {"targetm", *(c.name for c in file.classes), *(f.owner for f in file.functions)}
        offered = [m for m in missing_hooks(backend) if m.owner in owners and m.overridden_by]
        abilities = self.lsp.client_capabilities.text_document
        resolves = abilities and abilities.code_action and abilities.code_action.resolve_support
        for missing in offered[:_ACTIONS]:
            wanted = f"{missing.owner}::{missing.name}"
            title = f"Implement {wanted.removeprefix('targetm::')} ({missing.need})"
            action = types.CodeAction(
                title, types.CodeActionKind.QuickFix, data=[str(path), wanted]
            )
            # Compiling takes seconds, so it waits for the choice, or else is left out.
            if resolves or self._attach(action, backend, checked=False):
                yield action

    def resolve(self, action: types.CodeAction) -> types.CodeAction:
        """Write the hook that was chosen."""
        if action.data and (target := self._editor.target_of(Path(action.data[0]))):
            self._attach(action, self._editor.backend(target), checked=True)
        return action

    def _attach(self, action: Any, backend: Backend, *, checked: bool) -> bool:
        try:
            generated = self._generate(action.data[1], backend, checked)
        except UserError as error:
            if checked:
                self._tell(str(error))
            return False
        changes: dict[str, list[types.TextEdit]] = {}
        for path, line, column, text in insertions_for(generated, backend):
            start = self._editor.outline_of(path).source.text.split("\n")[line][:column]
            place = types.Position(line, self._units(start))
            changes.setdefault(path.as_uri(), []).append(
                types.TextEdit(types.Range(place, place), text)
            )
        action.edit = types.WorkspaceEdit(changes)
        return True

    def _generate(self, wanted: str, backend: Backend, checked: bool) -> Generated:
        if checked and self._toolchain:
            try:
                with checker_for(backend, self._toolchain) as checker:
                    generated = generate_hook(wanted, backend, checker)
                if generated.errors:
                    self._tell(f"The draft does not compile: {generated.errors[0]}")
                return generated
            except UserError as error:
                self._tell(f"The draft is unchecked. {error.cause}")
        return generate_hook(wanted, backend)

    def _tell(self, message: str) -> None:
        self.lsp.window_show_message(types.ShowMessageParams(types.MessageType.Warning, message))


def _as_markdown(found: Siblings) -> str:
    parts = [f"**{found.hook}**", _fenced(found.doc, "text")]
    for group in found.groups[:_GROUPS_SHOWN]:
        lines = group[0].code.split("\n")
        shown = lines[:_LINES_SHOWN] + ["  // ..."] * (len(lines) > _LINES_SHOWN)
        parts += [
            ", ".join(dict.fromkeys(each.target for each in group)),
            _fenced("\n".join(shown), "cpp"),
        ]
    if others := dict.fromkeys(
        each.target for group in found.groups[_GROUPS_SHOWN:] for each in group
    ):
        parts.append(f"Also in {', '.join(others)}.")
    return "\n\n".join(filter(None, parts))


def _fenced(text: str, language: str) -> str:
    """In a fence that nothing inside can close."""
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 3)
    return text and f"{fence}{language}\n{text}\n{fence}"
