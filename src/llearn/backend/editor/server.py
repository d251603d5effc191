"""A language server that runs beside clangd: completions, siblings on hover, and missing hooks."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lsprotocol import types
from pygls import uris
from pygls.lsp.server import LanguageServer

from llearn import __version__
from llearn.backend.editor.editor import Editor, last_word
from llearn.backend.generation.generate import GeneratedHook, checker_for, generate_hook
from llearn.backend.generation.insertions import insertions_for
from llearn.backend.hooks.backend import Backend
from llearn.backend.hooks.missing import missing_hooks
from llearn.backend.hooks.siblings import Implementation, Siblings, find_siblings
from llearn.backend.index.file import Index
from llearn.backend.source.catalogue import GCC_TARGET
from llearn.core import Toolchain, UserError

_ACTIONS_SHOWN, _GROUPS_SHOWN, _LINES_SHOWN = 8, 3, 25
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")


class BackendServer:
    """Translates between the Language Server Protocol and an `Editor`."""

    def __init__(
        self, index: Index, toolchain: Toolchain | None, model: Path | None = None
    ) -> None:
        # The client sends whole texts: to apply an edit, pygls would also break lines at the form
        # feeds in GCC's files.
        self.lsp = LanguageServer("llearn", __version__, types.TextDocumentSyncKind.Full)
        self._editor, self._toolchain = Editor(index, self._unsaved, model), toolchain
        triggers = types.CompletionOptions(trigger_characters=[" ", "(", ".", ">"])
        actions = types.CodeActionOptions([types.CodeActionKind.QuickFix], resolve_provider=True)
        # pygls sets attributes on each handler, which a bound method does not allow.
        self.lsp.feature(types.TEXT_DOCUMENT_COMPLETION, triggers)(lambda p: self.complete(p))
        self.lsp.feature(types.TEXT_DOCUMENT_HOVER)(lambda p: self.hover(p))
        self.lsp.feature(types.TEXT_DOCUMENT_CODE_ACTION, actions)(lambda p: list(self.actions(p)))
        self.lsp.feature(types.CODE_ACTION_RESOLVE)(self.lsp.thread()(lambda p: self.resolve(p)))
        self.lsp.feature(types.INITIALIZED)(lambda _: self._editor.warm_up())

    def serve(self) -> None:
        """Talk to a client on standard input and output, until it leaves."""
        # pygls closes the stream that it is given, so it gets a copy of standard output.
        self.lsp.start_io(stdout=os.fdopen(os.dup(1), "wb"))

    def _unsaved(self, path: Path) -> str | None:
        for document in self.lsp.workspace.text_documents.values():
            if Path(document.path) == path:
                return re.sub(r"\r\n?", "\n", document.source)
        return None

    def _split_at(self, uri: str, position: types.Position) -> tuple[Path, str, str]:
        """A document's path, its text before a position, and its text after."""
        document = self.lsp.workspace.get_text_document(uri)
        lines = _LINE.findall(document.source)
        line = lines[position.line].rstrip("\r\n") if position.line < len(lines) else ""
        columns = (n for n in range(len(line)) if self._width(line[:n]) >= position.character)
        column = next(columns, len(line))
        before = "".join(lines[: position.line]) + line[:column]
        after = line[column:] + "\n" + "".join(lines[position.line + 1 :])
        return Path(document.path), before, after

    def _width(self, text: str) -> int:
        """A text's length in the units that the client counts columns in, usually UTF-16's."""
        return int(self.lsp.workspace.position_codec.client_num_units(text))

    def complete(self, params: types.CompletionParams) -> types.CompletionList:
        """Offer the rest of the statement, if nothing but closing brackets follows the cursor."""
        path, before, after = self._split_at(params.text_document.uri, params.position)
        closers = re.match(r"([)\];]*)[ \t]*(//|\n)", after)
        if not closers or not (suggestion := self._editor.complete(path, before, after)):
            return types.CompletionList(is_incomplete=True, items=[])
        line, column = params.position.line, params.position.character
        typed = before[len(before) - suggestion.replaces :]
        span = types.Range(
            types.Position(line, column - self._width(typed)),
            types.Position(line, column + len(closers[1])),
        )
        item = types.CompletionItem(
            suggestion.text.strip(),
            kind=types.CompletionItemKind.Text,
            detail=f"llearn, {suggestion.confidence:.0%}",
            insert_text_format=types.InsertTextFormat.PlainText,
            text_edit=types.TextEdit(span, suggestion.text),
        )
        return types.CompletionList(is_incomplete=True, items=[item])

    def hover(self, params: types.HoverParams) -> types.Hover | None:
        """Show the siblings of the hook under the cursor, or of the hook that a GCC function is."""
        path, before, after = self._split_at(params.text_document.uri, params.position)
        name = word = last_word(before) + re.findall(r"^\w*", after)[0]
        text = self._unsaved(path) or ""
        if word and (macro := re.search(rf"define\s+(TARGET_\w+)[\s\\]+{word}\b", text)):
            name = macro[1]
        target, index = self._editor.target_of(path), self._editor.index
        if not any(hook.method_name == name for hook in index.hooks.values()):
            return None
        siblings = find_siblings(name, index, leaving_out=target.name if target else "")
        return types.Hover(types.MarkupContent(types.MarkupKind.Markdown, _as_markdown(siblings)))

    def actions(self, params: types.CodeActionParams) -> Iterator[types.CodeAction]:
        """Offer the hooks that the classes of this file need most."""
        path = Path(uris.to_fs_path(params.text_document.uri) or "")
        target = self._editor.target_of(path)
        if not target or not self._editor.index.implemented(target.compiler):
            return
        backend, file = self._editor.backend(target), self._editor.outline_of(path)
        owners = {GCC_TARGET, *(c.name for c in file.classes), *(f.owner for f in file.functions)}
        offered = [m for m in missing_hooks(backend) if m.owner in owners and m.overridden_by]
        abilities = self.lsp.client_capabilities.text_document
        can_resolve = abilities and abilities.code_action and abilities.code_action.resolve_support
        for missing in offered[:_ACTIONS_SHOWN]:
            wanted = f"{missing.owner}::{missing.name}"
            title = f"Implement {missing.title} ({missing.need})"
            action = types.CodeAction(
                title, types.CodeActionKind.QuickFix, data=[str(path), wanted]
            )
            # Compiling takes seconds, so the edit is made only once the user has chosen. A client
            # that cannot ask for it then gets an unchecked edit now.
            if can_resolve or self._add_edit(action, backend, checked=False):
                yield action

    def resolve(self, action: types.CodeAction) -> types.CodeAction:
        """Generate and check the hook that the user chose."""
        if action.data and (target := self._editor.target_of(Path(action.data[0]))):
            self._add_edit(action, self._editor.backend(target), checked=True)
        return action

    def _add_edit(self, action: Any, backend: Backend, *, checked: bool) -> bool:
        """Give an action the edit that implements its hook. Says whether one could be made."""
        try:
            generated = self._generate(action.data[1], backend, checked)
        except UserError as error:
            if checked:
                self._warn(str(error))
            return False
        changes: dict[str, list[types.TextEdit]] = {}
        for path, line, column, text in insertions_for(generated, backend):
            start = self._editor.outline_of(path).source.text.split("\n")[line][:column]
            place = types.Position(line, self._width(start))
            changes.setdefault(path.as_uri(), []).append(
                types.TextEdit(types.Range(place, place), text)
            )
        action.edit = types.WorkspaceEdit(changes)
        return True

    def _generate(self, wanted: str, backend: Backend, checked: bool) -> GeneratedHook:
        if checked and self._toolchain:
            try:
                with checker_for(backend, self._toolchain) as checker:
                    generated = generate_hook(wanted, backend, checker)
                if generated.errors:
                    self._warn(f"The draft does not compile: {generated.errors[0]}")
                return generated
            except UserError as error:
                self._warn(f"The draft is unchecked. {error.cause}")
        return generate_hook(wanted, backend)

    def _warn(self, message: str) -> None:
        self.lsp.window_show_message(types.ShowMessageParams(types.MessageType.Warning, message))


def _as_markdown(siblings: Siblings) -> str:
    parts = [f"**{siblings.hook}**", _fenced(siblings.doc, "text")]
    for group in siblings.groups[:_GROUPS_SHOWN]:
        lines = group[0].code.split("\n")
        if len(lines) > _LINES_SHOWN:
            lines[_LINES_SHOWN:] = ["  // ..."]
        parts += [_targets_of(group), _fenced("\n".join(lines), "cpp")]
    if others := [member for group in siblings.groups[_GROUPS_SHOWN:] for member in group]:
        parts.append(f"Also in {_targets_of(others)}.")
    return "\n\n".join(filter(None, parts))


def _targets_of(implementations: list[Implementation]) -> str:
    return ", ".join(dict.fromkeys(implementation.target for implementation in implementations))


def _fenced(text: str, language: str) -> str:
    """Put text in a Markdown code block, with a fence longer than any run of backticks in it."""
    if not text:
        return ""
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 3)
    return f"{fence}{language}\n{text}\n{fence}"
