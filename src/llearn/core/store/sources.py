"""Digest llearn's own source, so that a cache is invalidated when the code behind it changes."""

import functools
import hashlib
import re
from pathlib import Path

import llearn

_IMPORT = re.compile(r"^(?:lazy )?from (llearn[\w.]*) import (\([^)]*\)|.*)", re.M)
_PACKAGES = Path(llearn.__file__).parents[1]


@functools.cache
def source_digest(module: str) -> str:
    """Digest a module, and all that it imports from its own part of llearn, directly or not."""
    part = ".".join(module.split(".")[:2])
    texts: dict[str, str] = {}
    waiting = [module]
    while waiting:
        name = waiting.pop()
        file = _PACKAGES / f"{name.replace('.', '/')}.py"
        if name in texts or not (name.startswith(part) and file.is_file()):
            continue
        texts[name] = file.read_text("utf-8")
        for source, names in _IMPORT.findall(texts[name]):
            waiting += [source, *(f"{source}.{member}" for member in re.findall(r"\w+", names))]
    return hashlib.sha256(ascii(sorted(texts.items())).encode()).hexdigest()[:16]
