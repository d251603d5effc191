"""Train the `speed` policy that ships in the package.

    python benchmarks/train_speed_policy.py SOURCES -o POLICY [--minutes N]

SOURCES holds the upstream sources of Debian 12's packages, each in a folder with the name of its
source package. The files are those whose digests the shipped policy records. None of them is in
programs.py, so policies.py can judge the result.
"""

import argparse
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from programs import write_database

from llearn.core import Project, find_toolchain
from llearn.policy import Budget, train_policy


@dataclass(frozen=True)
class Library:
    """Some files of a source package, and the flags without which they do not compile."""

    folder: str
    suffix: str
    stems: str
    flags: str = ""


LIBRARIES = {
    "bzip2": Library(".", ".c", "blocksort bzip2 bzlib compress decompress huffman"),
    "cjson": Library(".", ".c", "cJSON cJSON_Utils"),
    "double-conversion": Library(
        "double-conversion",
        ".cc",
        "bignum bignum-dtoa cached-powers double-to-string fast-dtoa fixed-dtoa"
        " string-to-double strtod",
    ),
    "giflib": Library(
        ".", ".c", "dgif_lib egif_lib gif2rgb gifalloc gifbuild giftext giftool quantize"
    ),
    "libjsoncpp": Library(
        "src/lib_json", ".cpp", "json_reader json_value json_writer", flags="-Iinclude"
    ),
    "libpng1.6": Library(
        ".", ".c", "png pngget pngmem pngpread pngread pngrtran pngtrans pngwtran"
    ),
    "libuv1": Library(
        "src",
        ".c",
        "idna strscpy threadpool timer unix/core unix/udp uv-common version",
        flags="-Iinclude -Isrc -D_GNU_SOURCE",
    ),
    "libyaml": Library(
        "src",
        ".c",
        "api dumper emitter loader parser reader scanner writer",
        flags='-Iinclude -DYAML_VERSION_STRING="0.2.5"'
        " -DYAML_VERSION_MAJOR=0 -DYAML_VERSION_MINOR=2 -DYAML_VERSION_PATCH=5",
    ),
    "mujs": Library(".", ".c", "jsboolean jsdate jsfunction jslex json jsrepr jsvalue regexp"),
    "re2": Library("re2", ".cc", "compile dfa nfa onepass parse prefilter prog re2", flags="-I."),
}


PACKAGES = "mujs libyaml libpng1.6 bzip2 giflib libuv1 cjson double-conversion re2 libjsoncpp"


def open_library(package: str, sources: Path, scratch: Path) -> Project:
    """Open a package's files through a compilation database, and write nothing into its tree."""
    library, root = LIBRARIES[package], sources / package
    files = [root / library.folder / f"{stem}{library.suffix}" for stem in library.stems.split()]
    if missing := [file for file in files if not file.is_file()]:
        sys.exit(f"There is no {missing[0]}. Unpack the source package {package} in {root}.")
    folder = scratch / package
    folder.mkdir()
    flags = library.flags.split()
    if package == "libpng1.6":
        # libpng's build copies this header into place.
        (root / "scripts/pnglibconf.h.prebuilt").copy(folder / "pnglibconf.h")
        flags.append(f"-I{folder}")
    return Project.open(write_database(root, files, flags, folder / "compile_commands.json"))


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("sources", type=Path)
    parser.add_argument("--output", "-o", type=Path, required=True)
    parser.add_argument("--minutes", type=float, default=4)
    arguments = parser.parse_args()
    budget = Budget(minutes=arguments.minutes)
    with tempfile.TemporaryDirectory() as name:
        scratch, sources = Path(name).resolve(), arguments.sources.resolve()
        projects = [open_library(package, sources, scratch) for package in PACKAGES.split()]
        # A policy from only some of the files must not replace the one that ships.
        draft = scratch / "policy.json"
        summary = train_policy(projects, "speed", draft, find_toolchain(), budget=budget)
        if summary.failures:
            sys.exit("\n".join(["Some files did not compile:", *map(str, summary.failures)]))
        draft.copy(arguments.output)
    print(f"{arguments.output}: {summary.examples:,} examples from {summary.modules} modules")


if __name__ == "__main__":
    main()
