"""The no-operation instructions that assemblers pad code with."""

_NOPS = ["90", "6690", "0f1f00", "0f1f4000", "0f1f440000", "660f1f440000", "0f1f8000000000"]
_EIGHT_BYTES = bytes.fromhex("0f1f840000000000")


def nop_of(size: int) -> bytes:
    """One instruction of 1 to 15 bytes that does nothing."""
    if size <= len(_NOPS):
        return bytes.fromhex(_NOPS[size - 1])
    prefixes = b"\x66" * (size - 9) + b"\x2e" if size > 9 else b"\x66" * (size - 8)
    return prefixes + _EIGHT_BYTES


def nops_of(size: int) -> bytes:
    """Any number of bytes that do nothing, in instructions of at most 10 bytes as LLVM pads."""
    whole, rest = divmod(size, 10)
    return nop_of(10) * whole + (nop_of(rest) if rest else b"")
