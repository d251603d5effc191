import shutil
import subprocess
import sys

import pytest
import pytest_lsp
from hypothesis import given
from hypothesis import strategies as st
from lsprotocol import types

from llearn.backend import Editor

START = """void ToyInstrInfo::insertNoop(MachineBasicBlock &MBB, MachineBasicBlock::iterator I) const {
  /* é 😀 */ DebugLoc DL = MBB.findDebu"""


@pytest.fixture(scope="module")
def editor(index):
    return Editor(index)


@pytest.fixture
def command(index_file):
    return [sys.executable, "-m", "llearn", "backend", "serve", "--index", str(index_file)]


@pytest.fixture
def source(backend):
    return backend(hooks=[]) / "ToyInstrInfo.cpp"


@pytest_lsp.fixture(
    config=pytest_lsp.ClientServerConfig([sys.executable, "-m", "llearn", "backend", "serve"])
)
async def client(lsp_client: pytest_lsp.LanguageClient):
    await lsp_client.initialize_session(
        types.InitializeParams(pytest_lsp.client_capabilities("visual-studio-code"))
    )
    yield
    await lsp_client.shutdown_session()


@pytest.fixture(autouse=True)
def _named_index(index_file, monkeypatch):
    monkeypatch.setenv("LLEARN_INDEX", str(index_file))


def show(client, path, text):
    document = types.TextDocumentItem(path.as_uri(), "cpp", 1, text)
    client.text_document_did_open(types.DidOpenTextDocumentParams(document))
    return types.TextDocumentIdentifier(path.as_uri())


@pytest.mark.asyncio
async def test_a_session_follows_unsaved_text(client, source):
    document = show(client, source, "")
    whole = types.TextDocumentContentChangeWholeDocument("\f\r\n" + START.replace("\n", "\r\n"))
    changed = types.VersionedTextDocumentIdentifier(2, document.uri)
    client.text_document_did_change(types.DidChangeTextDocumentParams(changed, [whole]))
    end = len(START.split("\n")[1]) + 1  # The face is two units of UTF-16.
    found = await client.text_document_completion_async(
        types.CompletionParams(document, types.Position(2, end))
    )
    (edit,) = (item.text_edit for item in found.items)
    assert (edit.new_text, edit.range.start.character, edit.range.end.character) == (
        "findDebugLoc(I);",
        end - 8,
        end,
    )

    hover = await client.text_document_hover_async(
        types.HoverParams(document, types.Position(1, 22))
    )
    assert "Alpha, Beta, Gamma" in hover.contents.value

    place = types.Range(types.Position(0, 0), types.Position(0, 0))
    (action,) = await client.text_document_code_action_async(
        types.CodeActionParams(document, place, types.CodeActionContext([]))
    )
    assert action.title == "Implement ToyInstrInfo::copyPhysReg (aborts)"
    changes = (await client.code_action_resolve_async(action)).edit.changes
    assert "override;" in changes[source.with_suffix(".h").as_uri()][0].new_text
    assert "get(Toy::MOVrr), DestReg)" in changes[document.uri][0].new_text


def test_values_are_filled_in_and_comments_are_left_alone(editor, source):
    begun = f"{START}gLoc(I);\n  BuildMI(MBB, I, DL, get(Toy::MOVrr), Toy::SP).addImm("
    assert editor.complete(source, begun, least=0.3).text == "0);"
    for unwanted in ("// MBB.", "/* a\n MBB.", 'f("MBB.', "\n#include <"):
        assert editor.complete(source, f"{START};{unwanted}", least=0) is None


@given(cut=st.integers(0, 600), junk=st.text('(){};:"#/* \n<é1', max_size=8))
def test_half_written_code_gets_a_whole_statement_or_nothing(editor, trees, cut, junk):
    path = trees / "llvm/Alpha/AlphaInstrInfo.cpp"
    found = editor.complete(path, path.read_text()[:cut] + junk, least=0.2)
    assert found is None or (found.text.endswith((";", "{", ":")) and "_LIT>" not in found.text)


@pytest.mark.skipif(not shutil.which("nvim"), reason="Neovim is not installed")
def test_neovim_gets_a_completion(command, source, tmp_path):
    source.write_text(START + " \n")
    (tmp_path / "try.lua").write_text(f"""
        local id = vim.lsp.start_client({{ cmd = {{ {", ".join(f"[[{word}]]" for word in command)} }}, root_dir = "." }})
        vim.lsp.buf_attach_client(0, id)
        vim.wait(120000, function() return vim.lsp.get_client_by_id(id).initialized end)
        vim.cmd("normal G$")
        local found = vim.lsp.buf_request_sync(0, "textDocument/completion", vim.lsp.util.make_position_params(0, "utf-16"), 60000)
        vim.lsp.util.apply_text_edits({{ found[id].result.items[1].textEdit }}, vim.api.nvim_get_current_buf(), "utf-16")
        vim.cmd("write")""")
    session = ["nvim", "--clean", "--headless", source, "-c", "luafile try.lua", "-c", "qall!"]
    subprocess.run(session, cwd=tmp_path, check=True, timeout=240, stdin=subprocess.DEVNULL)
    assert source.read_text() == START + "gLoc(I); \n"
