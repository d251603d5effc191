"""Link objects with the user's command, to see what the program keeps."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from llearn.core import UserError
from llearn.core.process.run import run

_EXAMPLE = "Give a command such as --link 'clang++ -Wl,--gc-sections {objects} -lm -o {output}'."


class LinkError(UserError):
    """The link command ran, and failed."""


@dataclass(frozen=True)
class Linker:
    """A link command. Where it lacks `{objects}` or `{output}`, they are added."""

    command: str

    def __post_init__(self) -> None:
        try:
            if not shlex.split(self.command):
                raise ValueError("it is empty")
        except ValueError as error:
            raise UserError(f"Cannot read --link: {error}.", _EXAMPLE) from None

    def link(self, objects: Sequence[bytes], folder: Path) -> Path:
        """Make the program in a folder. The command is the user's own, so it is not confined."""
        folder.mkdir(exist_ok=True)
        paths = [folder / f"{number}.o" for number in range(len(objects))]
        for path, content in zip(paths, objects, strict=True):
            path.write_bytes(content)
        output = folder / "program"
        output.unlink(missing_ok=True)
        command = self._words(paths, output)
        try:
            finished = run(command, env=os.environ)
        except OSError as error:
            raise UserError(f"Cannot run {command[0]}: {error.strerror}.", _EXAMPLE) from None
        if not (finished.ok and output.is_file()):
            raise LinkError(f"The link made no program:\n{finished.stderr[:2000]}", _EXAMPLE)
        return output

    def _words(self, objects: list[Path], output: Path) -> list[str]:
        words = shlex.split(self.command)
        if "{output}" not in self.command:
            words += ["-o", "{output}"]
        if "{objects}" not in words:
            # Libraries have to follow the objects that use them.
            libraries = (i for i, w in enumerate(words) if w.startswith("-l") or w.endswith(".a"))
            words.insert(next(libraries, len(words)), "{objects}")
        words = [word.replace("{output}", str(output)) for word in words]
        place = words.index("{objects}")
        return [*words[:place], *map(str, objects), *words[place + 1 :]]
