"""GCC's hooks. target.def declares each, and a backend names its function in a macro.

#define HOOK_PREFIX "TARGET_"
DEFHOOK (lra_p, "Its documentation.", bool, (void), default_lra_p)

#define TARGET_LRA_P toy_lra_p
"""

import re

from llearn.backend.source.hooks import GCC_HOOKS, Class, Default, Method
from llearn.backend.source.lexer import is_string, lex
from llearn.backend.source.outline import split_parameters

_PREFIX = re.compile(r'#define HOOK_PREFIX "(\w*)"')
_DEFINE = re.compile(r"^[ \t]*#[ \t]*define[ \t]+(TARGET_\w+)(?:\\\n|[ \t])+(\S+)", re.M)
# Their defaults, in targhooks.cc, are gcc_unreachable ().
_ABORTING = frozenset(["default_function_arg", "default_function_arg_advance"])
_ABORTING |= {"default_legitimate_address_p", "default_function_value", "default_libcall_value"}


def read_target_def(text: str) -> Class:
    """Give the hooks that are functions, as the methods of one class."""
    source, prefix, methods = lex(text), "TARGET_", []
    tokens = source.tokens
    for index, token in enumerate(tokens[:-1]):
        prefix = [prefix, *_PREFIX.findall(source.gap(index))][-1]
        if token not in ("DEFHOOK", "DEFHOOK_UNDOC") or tokens[index + 1] != "(":
            continue
        arguments = split_parameters(tokens[index + 2 : source.partners[index + 1]])
        if len(arguments) == 4:  # A bare `void` is no parameter, but it is a type to return.
            arguments.insert(2, ["void"])
        if len(arguments) != 5:
            continue
        name, doc, returns, parameters, initial = arguments
        default: Default = "aborts" if initial[0] in _ABORTING else "works"
        methods.append(
            Method(
                prefix + name[0].upper(),
                " ".join(returns),
                [" ".join(p) for p in split_parameters(parameters[1:-1])],
                default=default,
                doc=_plain("".join(part[1:-1] for part in doc if is_string(part))),
                line=source.line(index),
            )
        )
    return Class(GCC_HOOKS, [], "target.def", methods)


def _plain(texinfo: str) -> str:
    text = re.sub(r"\\(['\"])", r"\1", texinfo.replace("\\\n", "").replace("\\n", "\n"))
    text = re.sub(r"^@(deftypevrx|cindex|findex|end|smallexample).*\n?", "", text, flags=re.M)
    return re.sub(r"@\w+\{([^{}]*)\}", r"\1", text).replace("@.", ".").strip("* \n")


def defined_hooks(text: str) -> list[tuple[str, str]]:
    """Each `TARGET_` macro of a file, with the first word of its value."""
    return _DEFINE.findall(text)
