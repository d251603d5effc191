"""Read GCC's target hooks.

target.def declares each hook:

    #define HOOK_PREFIX "TARGET_"
    DEFHOOK (lra_p, "Its documentation.", bool, (void), default_lra_p)

A backend implements one by naming its function in a macro:

    #define TARGET_LRA_P toy_lra_p
"""

import re

from llearn.backend.source.catalogue import GCC_HOOKS
from llearn.backend.source.declarations import ClassDeclaration, Default, Method
from llearn.backend.source.lexer import is_string, lex
from llearn.backend.source.outline import split_parameters

_PREFIX = re.compile(r'#define HOOK_PREFIX "(\w*)"')
_DEFINE = re.compile(r"^[ \t]*#[ \t]*define[ \t]+(TARGET_\w+)(?:\\\n|[ \t])+(\S+)", re.M)
# In targhooks.cc, these defaults only call gcc_unreachable ().
_ABORTING = frozenset(["default_function_arg", "default_function_arg_advance"])
_ABORTING |= {"default_legitimate_address_p", "default_function_value", "default_libcall_value"}


def read_target_def(text: str) -> ClassDeclaration:
    """Read the hooks of target.def that are functions, as the methods of one class."""
    source, prefix, methods = lex(text), "TARGET_", []
    tokens = source.tokens
    for index, token in enumerate(tokens[:-1]):
        if new_prefixes := _PREFIX.findall(source.trivia(index)):
            prefix = new_prefixes[-1]
        if token not in ("DEFHOOK", "DEFHOOK_UNDOC") or tokens[index + 1] != "(":
            continue
        arguments = split_parameters(tokens[index + 2 : source.closing[index + 1]])
        if len(arguments) == 4:  # `split_parameters` has dropped a return type of `void`.
            arguments.insert(2, ["void"])
        if len(arguments) != 5:
            continue
        name, doc, returns, parameters, default_function = arguments
        default: Default = "aborts" if default_function[0] in _ABORTING else "works"
        texinfo = "".join(part[1:-1] for part in doc if is_string(part))
        methods.append(
            Method(
                prefix + name[0].upper(),
                " ".join(returns),
                [" ".join(p) for p in split_parameters(parameters[1:-1])],
                default=default,
                doc=_plain_text(texinfo),
                line=source.line(index),
            )
        )
    return ClassDeclaration(GCC_HOOKS, [], "target.def", methods)


def _plain_text(texinfo: str) -> str:
    """Undo a C string's escapes, and remove its Texinfo markup."""
    text = re.sub(r"\\(['\"])", r"\1", texinfo.replace("\\\n", "").replace("\\n", "\n"))
    text = re.sub(r"^@(deftypevrx|cindex|findex|end|smallexample).*\n?", "", text, flags=re.M)
    return re.sub(r"@\w+\{([^{}]*)\}", r"\1", text).replace("@.", ".").strip("* \n")


def defined_hooks(text: str) -> list[tuple[str, str]]:
    """Each `TARGET_` macro that a file defines, with the first word of its value."""
    return _DEFINE.findall(text)
