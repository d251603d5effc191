"""Write src/llearn/core/flags/clang_options.tsv from clang's own table of options.

    python benchmarks/clang_options.py /usr/lib/llvm-22/include/clang/Options/Options.inc

On Debian that header is in libclang-22-dev. core/flags/options.py describes the columns.
"""

import re
import sys
from pathlib import Path

from llearn.core.flags.options import TABLE

ENTRY = re.compile(
    r"(?P<prefixes>\d+)[^,]*, \d+ /\* (?P<name>.*?) \*/, (?P<id>\w+), (?P<kind>\w+), "
    r'(?P<group>\w+), (?P<alias>\w+), (?:nullptr|"(?P<implied>[^"]*)"), (?P<flags>[^,]*), '
    r'(?P<visibility>[^,]*), (?P<count>\d+),.*\}\}\), (?:nullptr|"(?P<placeholder>[^"]*)"), ',
    re.S,
)
TOOLS = {"DefaultVis": "driver", "CC1Option": "cc1"}


def rows_of(header):
    """One row for each spelling of each option that the driver or the compiler proper takes."""
    listing = header[header.index("#ifdef OPTION\n") : header.index("#endif // OPTION")]
    entries = {e["id"]: e for e in map(ENTRY.match, listing.split("\nOPTION(")[1:])}
    prefixes = prefix_lists(header)
    for entry in entries.values():
        tools = [tool for mark, tool in TOOLS.items() if mark in entry["visibility"]]
        if not tools or entry["kind"] in ("Group", "Input", "Unknown"):
            continue
        meant = entry
        while meant["alias"] != "INVALID":
            meant = entries[meant["alias"]]
        own = prefixes[int(entry["prefixes"])]
        for prefix in (prefix for prefix in own if prefix != "/"):
            yield [
                prefix + entry["name"].removeprefix(own[0]),
                entry["kind"],
                entry["count"],
                " ".join(tools),
                meant["name"],
                meant["kind"],
                (entry["implied"] or "").removesuffix("\\0").replace("\\0", ","),
                " ".join(groups_of(meant, entries)),
            ]


def prefix_lists(header):
    """The ways to start an option, by their place in clang's table of them."""
    table = header.partition("OptionPrefixesTable[] = {")[2].partition("}")[0]
    lists, place = {}, 0
    for line in table.strip().splitlines():
        lists[place] = re.findall(r"'(.*?)'", line)
        place += 1 + len(lists[place])
    return lists


def groups_of(entry, entries):
    if "LinkerInput" in entry["flags"]:
        yield "Link"
    if re.search(r"<(dir|directory|file|filename|path|pathname)>$", entry["placeholder"] or ""):
        yield "Path"
    while entry["group"] != "INVALID":
        entry = entries[entry["group"]]
        if entry["id"] != "CompileOnly_Group":
            yield entry["id"].removesuffix("_Group")


def table_of(header):
    return "".join("\t".join(row) + "\n" for row in rows_of(header))


if __name__ == "__main__":
    Path(TABLE).write_text(table_of(Path(sys.argv[1]).read_text()))
