"""Write the table of clang's options that ships in the package, from clang's own header.

    python benchmarks/clang_options.py OPTIONS_INC TABLE

On Debian, libclang-22-dev has the header as /usr/lib/llvm-22/include/clang/Options/Options.inc.
core/flags/options.py describes the table's columns.
"""

import argparse
import re
from collections.abc import Iterator
from pathlib import Path

# The arguments of one OPTION(...) in the header.
ENTRY = re.compile(
    r"(?P<prefixes>\d+)[^,]*, \d+ /\* (?P<name>.*?) \*/, (?P<id>\w+), (?P<kind>\w+), "
    r'(?P<group>\w+), (?P<alias>\w+), (?:nullptr|"(?P<implied>[^"]*)"), (?P<flags>[^,]*), '
    r'(?P<visibility>[^,]*), (?P<count>\d+),.*\}\}\), (?:nullptr|"(?P<placeholder>[^"]*)"), ',
    re.S,
)
PATH_PLACEHOLDER = re.compile(r"<(dir|directory|file|filename|path|pathname)>$")
TOOLS = {"DefaultVis": "driver", "CC1Option": "cc1"}

type Entry = re.Match[str]


def rows_of(header: str) -> Iterator[list[str]]:
    """One row for each spelling of each option that the driver or the compiler proper takes."""
    listing = header[header.index("#ifdef OPTION\n") : header.index("#endif // OPTION")]
    matches = map(ENTRY.match, listing.split("\nOPTION(")[1:])
    entries = {entry["id"]: entry for entry in matches}
    prefixes_at = prefix_lists(header)
    for entry in entries.values():
        tools = [tool for mark, tool in TOOLS.items() if mark in entry["visibility"]]
        if not tools or entry["kind"] in ("Group", "Input", "Unknown"):
            continue
        canonical = entry
        while canonical["alias"] != "INVALID":
            canonical = entries[canonical["alias"]]
        implied_values = (entry["implied"] or "").removesuffix("\\0").replace("\\0", ",")
        prefixes = prefixes_at[int(entry["prefixes"])]
        for prefix in prefixes:
            if prefix == "/":  # Only clang-cl takes these, and elsewhere they are paths.
                continue
            yield [
                prefix + entry["name"].removeprefix(prefixes[0]),
                entry["kind"],
                entry["count"],
                " ".join(tools),
                canonical["name"],
                canonical["kind"],
                implied_values,
                " ".join(groups_of(canonical, entries)),
            ]


def prefix_lists(header: str) -> dict[int, list[str]]:
    """The lists of prefixes, such as `-` and `--`, by their offset in clang's table of them."""
    table = header.partition("OptionPrefixesTable[] = {")[2].partition("}")[0]
    lists, offset = {}, 0
    for line in table.strip().splitlines():
        lists[offset] = re.findall(r"'(.*?)'", line)
        offset += 1 + len(lists[offset])
    return lists


def groups_of(entry: Entry, entries: dict[str, Entry]) -> Iterator[str]:
    """The groups that an option is in, with Link for a linker's input and Path for a path."""
    if "LinkerInput" in entry["flags"]:
        yield "Link"
    if PATH_PLACEHOLDER.search(entry["placeholder"] or ""):
        yield "Path"
    while entry["group"] != "INVALID":
        entry = entries[entry["group"]]
        if entry["id"] != "CompileOnly_Group":
            yield entry["id"].removesuffix("_Group")


def table_of(header: str) -> str:
    return "".join("\t".join(row) + "\n" for row in rows_of(header))


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("header", type=Path)
    parser.add_argument("table", type=Path)
    arguments = parser.parse_args()
    arguments.table.write_text(table_of(arguments.header.read_text()))


if __name__ == "__main__":
    main()
