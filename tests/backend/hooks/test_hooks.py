import json
import shutil

import pytest

from llearn.backend import (
    Backend,
    Index,
    build_index,
    changed_hooks,
    find_siblings,
    missing_hooks,
)
from llearn.core import UserError


def test_a_hook_is_found_by_any_spelling_of_its_name(index, llearn, index_file):
    found = find_siblings("insertnoop", index)
    assert (found.hook, found.doc.split()[:3]) == (
        "TargetInstrInfo::insertNoop",
        ["Insert", "a", "noop"],
    )
    assert [[each.target for each in group] for group in found.groups] == [
        ["Alpha", "Beta", "Gamma"]
    ]
    assert (
        "int_size_in_bytes"
        in llearn("backend", "siblings", "return_in_memory", "--index", index_file).stdout
    )
    with pytest.raises(UserError, match="Did you mean copyPhysReg"):
        find_siblings("copyPhysRegs", index)


def test_only_similar_implementations_are_grouped(index_file, backend, tmp_path):
    no_frame_pointer = "bool hasFPImpl(const MachineFunction &MF) const override { return false; }"
    path = shutil.copy(index_file, tmp_path / "index")
    build_index([backend(frame=no_frame_pointer, MOVE="COPY32", STACK="R15")], path, add=True)

    def groups(hook):
        siblings = find_siblings(hook, Index.load(path))
        return [sorted(member.target for member in group) for group in siblings.groups]

    assert groups("hasFPImpl") == [["Alpha", "Beta", "Gamma"], ["Toy"]]
    assert groups("insertNoop") == [["Alpha", "Beta", "Gamma", "Toy"]]


def test_missing_hooks_are_ranked_by_need(index, backend, llearn, index_file, gcc_backend):
    found = missing_hooks(Backend.open(backend(hooks=["insertNoop"], frame=""), index))
    assert [(m.name, m.need) for m in found] == [
        ("hasFPImpl", "pure virtual"),
        ("copyPhysReg", "aborts"),
    ]
    assert missing_hooks(Backend.open(backend("Whole"), index)) == []
    said = json.loads(
        llearn("backend", "missing", gcc_backend, "--index", index_file, "--json").stdout
    )
    assert [m["hook"] for m in said["missing"]] == ["TARGET_RETURN_IN_MEMORY"]


def test_changed_signatures_come_with_the_new_ones(index, backend):
    assert changed_hooks(Backend.open(backend("Whole"), index)) == []
    old = "bool hasFP(const MachineFunction &MF) const override;\n void vanished() override;"
    folder = backend(frame=old, **{"Register To": "unsigned To"})
    copy, frame, gone = changed_hooks(Backend.open(folder, index))
    assert "Register DestReg" in copy.new
    assert (frame.new, gone.new) == ("bool hasFPImpl(const MachineFunction &MF) const", None)
    assert "hasFP(" in (folder / frame.path).read_text().split("\n")[frame.line - 1]
