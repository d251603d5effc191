"""C++, with clang."""

import re
from collections.abc import Iterator

from llearn.core import Failure
from llearn.core.project.languages import CXX
from llearn.corpus.compile.clang import Addition, ClangLanguage
from llearn.corpus.compile.headers import EVERYTHING

# Online judges supply these, so their solutions do not define them.
_JUDGES_TYPES = {
    "ListNode": """struct ListNode {
  int val;
  ListNode *next;
  ListNode(int val = 0, ListNode *next = nullptr) : val(val), next(next) {}
};
""",
    "TreeNode": """struct TreeNode {
  int val;
  TreeNode *left, *right;
  TreeNode(int val = 0, TreeNode *left = nullptr, TreeNode *right = nullptr)
      : val(val), left(left), right(right) {}
};
""",
}


class Cxx(ClangLanguage):
    name = CXX

    def additions_for(self, failure: Failure | None, source: str) -> Iterator[Addition]:
        if failure is None or failure.reason in ("undeclared name", "compile error"):
            supplied = (
                definition
                for name, definition in _JUDGES_TYPES.items()
                if name in source and not re.search(rf"^\s*(struct|class) {name}\b", source, re.M)
            )
            prelude = f"{EVERYTHING}using namespace std;\n{''.join(supplied)}"
            flags = ("-include", "$work/prelude.h")
            yield Addition("include the standard library", flags, {"prelude.h": prelude})
