"""Read MSVC's listings (/FA, /FAs, /FAc and /FAcs), and simple files for Microsoft's assembler.

    values$ = 8
    product PROC
    $LL4@product:
      00010  0f af 01   imul eax, DWORD PTR [rcx]

The offsets and bytes of /FAc are dropped. The bytes lack the symbols that the text has.
"""

import re

from llearn.blocks.extract.functions import quoted
from llearn.blocks.io.syntax import intel
from llearn.blocks.io.syntax.statements import (
    BRANCH,
    Kind,
    Source,
    Statement,
    alignment,
    marker_in,
    not_64_bit,
)
from llearn.core import UserError

_NAME = r"[A-Za-z_$?@][\w$?@]*"
_SIGNS = re.compile(
    r"^[^;#\n]*?(?:\S[ \t]++(?:PROC(?:[ \t]+[A-Z]+)?|ENDP|SEGMENT)[ \t]*(?:;.*)?$"
    r"|\bnpad[ \t]+\d|\$L[LN]\d+@|\w\$\d*\[[re][sb]p|PTR __(?:real|[xy]mm)@)|^[ \t]*\.code[ \t]*$",
    re.I | re.M,
)
_OFFSET_AND_BYTES = re.compile(r"\s*[0-9a-f]{5}\s+(?=[0-9a-f]{2}\b)", re.I)
_BYTES = re.compile(r"\s*(?:[0-9a-f]{2}(?:\s+|$))*", re.I)
_LABEL = re.compile(rf"({_NAME})::?(?=\s|$)")
_DEFINITION = re.compile(rf"({_NAME})(?: ?= ?| (?:text)?equ )<?(.*?)>?", re.I)
_BOUNDARY = re.compile(r"(.+?) (PROC|ENDP|SEGMENT|ENDS)\b(?![$?@(]).*", re.I)
_DATA = re.compile(rf"(?:{_NAME} )?(D[BWDQT]|ORG)\b ?(.*)", re.I)
_IGNORED = re.compile(
    r"(include|includelib|public|extrn|extern|externdef|title|end|option|assume|alias|comm)\b"
    r"|\.\w|```|#",
    re.I,
)
_UNSUPPORTED = re.compile(rf"(?:{_NAME} (?:macro|struct?)|rept|repeat|if\w*|irpc?|forc?)\b", re.I)
_MEMORY = re.compile(
    rf"(?P<size>{intel.SIZE} ptr )?(?P<segment>[c-gs]s:)?(?P<outside>.*?)(?:\[(?P<inside>[^]]*)\])?"
    r"(?P<masks> ?\{.*\})?",
    re.I,
)
_MNEMONICS = {"movsdx": "movsd", "rex_jmp": "jmp", "fatret": "ret", "rex_push": "push"}


def is_masm(text: str) -> bool:
    """Whether text has any of the spellings that only Microsoft's tools use."""
    words = ("proc", "segment", "npad", "$l", "$[", "ptr __", ".code")
    lowered = text.lower()
    return any(word in lowered for word in words) and bool(_SIGNS.search(text))


def read_masm(text: str) -> Source:
    """Read the statements that are in code segments, and the markers among them."""
    statements: list[Statement] = []
    constants: dict[str, str] = {}
    in_code, is_wrapped = True, False
    for line in text.splitlines():
        code = line.partition(";")[0]
        offset = _OFFSET_AND_BYTES.match(code)
        if offset or is_wrapped:  # A long instruction's text is on the last line of its bytes.
            code = _BYTES.sub("", code[offset.end() if offset else 0 :], count=1)
            is_wrapped = not code.strip()
        code = " ".join(code.split())
        if re.match(r"(?i)\.model\b|\.[3-6]86", code):
            raise not_64_bit(code)
        if re.fullmatch(r"(?i)\.(code|data\??|const)", code):
            in_code = code.lower() == ".code"
        elif _IGNORED.match(code) and not _LABEL.match(code):
            pass
        elif definition := _DEFINITION.fullmatch(code):
            constants[definition[1]] = _with_constants(definition[2], constants)
        elif _UNSUPPORTED.match(code):
            cause = f"llearn does not expand MASM's macros and conditions, such as {code!r}."
            raise UserError(cause, "Assemble the file, and give the output of `objdump -d`.")
        elif boundary := _BOUNDARY.fullmatch(code):
            name, word = boundary[1], boundary[2].upper()
            if word == "PROC":
                statements += [Statement(Kind.OMITTED), Statement(Kind.FUNCTION, name)]
            elif word != "ENDP":
                in_code = word == "ENDS" or bool(re.search("(?i)text|code", code))
        elif in_code:
            statements += _statements(code, constants)
        statements += marker_in(line)
    return Source(statements)


def _statements(code: str, constants: dict[str, str]) -> list[Statement]:
    if label := _LABEL.match(code):
        rest = _statements(code[label.end() :].strip(), constants)
        # `@@` is a label without a name, like a numbered one for the GNU assembler.
        return [Statement(Kind.LABEL, "1" if label[1] == "@@" else label[1]), *rest]
    if not code:
        return []
    if padding := re.fullmatch(r"(?i)(npad|align) (\d+)", code):
        is_alignment = padding[1].lower() == "align"
        return [alignment(int(padding[2])) if is_alignment else Statement(Kind.PADDING, padding[2])]
    if data := _DATA.fullmatch(code):
        if data[1].upper() == "DB" and re.fullmatch(r"(\d\w*(, ?)?)+", data[2]):
            return [Statement(Kind.BYTES, f".byte {intel.respell(data[2])}")]
        return [Statement(Kind.OMITTED)]
    return [Statement(Kind.INSTRUCTION, _instruction(code, constants), is_intel=True)]


def _with_constants(text: str, constants: dict[str, str]) -> str:
    return re.sub(rf"(?<!\w){_NAME}", lambda name: constants.get(name[0], name[0]), text)


def _instruction(code: str, constants: dict[str, str]) -> str:
    code = intel.respell(_with_constants(code, constants))
    words = re.fullmatch(r"(?i)((?:lock |rep\w* )?\S+) ?(.*)", code)
    assert words  # The code is not empty.
    mnemonic, operands = _MNEMONICS.get(words[1].lower(), words[1]), words[2]
    is_indirect = re.match(rf"(?i){intel.SIZE} ptr |\[|{intel.REGISTER}$", operands)
    if BRANCH.fullmatch(f"{mnemonic} {operands}") and not is_indirect:
        return f"{mnemonic} {({'@B': '1b', '@F': '1f'}).get(operands.upper(), operands)}"
    if mnemonic.lower() == "lea":
        operands = re.sub(r"(?i)\boffset ", "", operands)
    # A comma inside brackets belongs to a demangled name.
    split = re.split(r", ?(?![^()<>]*[)>])", operands) if operands else []
    return f"{mnemonic} {', '.join(map(_operand, split))}".strip()


def _operand(operand: str) -> str:
    """Write `DWORD PTR name+4[rax]` with all of the address in brackets."""
    if re.fullmatch(rf"(?i){intel.REGISTER}( ?\{{.*\}}|\(\d\))?|[-+~(]*\d.*(?<!\])|\{{.*", operand):
        return operand
    if offset := re.fullmatch(r"(?i)offset (.*)", operand):
        return f"offset {_symbolic(offset[1])}"
    memory = _MEMORY.fullmatch(operand)
    assert memory  # Every part of the pattern is optional.
    outside, inside = memory["outside"].strip(), memory["inside"]
    terms = [inside] if inside else []
    if re.match(r"[-+(]*\d", outside):
        terms.append(outside)
    elif outside:
        terms = [*(terms or ["rip"]), _symbolic(outside)]
    size, segment, masks = (memory[part] or "" for part in ("size", "segment", "masks"))
    return f"{size}{segment}[{' + '.join(terms)}]{masks}"


def _symbolic(text: str) -> str:
    """Quote the name in `name+8`."""
    name, offset = re.split(r"(?=(?:[+-]\d+)?$)", text, maxsplit=1)
    return quoted(name) + offset
