#!/usr/bin/env python3
"""Writes the library as one weir.c beside a copy of weir.h.

Usage: amalgamate.py OUTPUT_DIRECTORY WEIR_H SOURCE...

Private headers are pasted where they are first included. What a source file keeps to itself must
stay its own in one translation unit, so its statics, typedefs, tags and enum constants get the
file's name as a suffix, and its macros are undefined where it ends.
"""

import re
import shutil
import sys
from pathlib import Path

LIB = Path(__file__).resolve().parent
TAG_KEYWORDS = ("struct", "union", "enum")
INCLUDE = re.compile(r'^#include (?:"(.+?)"|<weir\.h>).*\n', re.MULTILINE)
MACRO = re.compile(r"^#define (\w+)", re.MULTILINE)
TOKEN = re.compile(
    r"""(?P<skip>/\*.*?\*/|//[^\n]*|^\#include[^\n]*|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')"""
    r"|\w+|->|\S",
    re.DOTALL | re.MULTILINE,
)

PROLOGUE = """\
/* All of weir in one file, for `cc -c weir.c`. It is generated: make changes in lib/. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#ifndef _FILE_OFFSET_BITS
#define _FILE_OFFSET_BITS 64
#endif

#include "weir.h"
"""


def walk(text):
    """Yields each token with its neighbours and the brackets around it, innermost last.

    The braces of a struct, a union or an enum are given as that keyword.
    """
    tokens = [match for match in TOKEN.finditer(text) if not match["skip"]]
    words = ["", ""] + [match[0] for match in tokens] + [""]
    brackets = []
    for index, match in enumerate(tokens):
        earlier, before, word, after = words[index : index + 4]
        if word in ")]}":
            brackets.pop()
        yield match, before, after, brackets
        if word == "{":
            brackets.append(next((w for w in (before, earlier) if w in TAG_KEYWORDS), word))
        elif word in "([":
            brackets.append(word)


def local_names(text):
    """Returns the ordinary names and the tags that a source file defines for itself."""
    names, tags = set(), set()
    declaring = False
    for match, before, after, brackets in walk(text):
        word = match[0]
        if brackets == ["enum"] and before in ("{", ",") and word.isidentifier():
            names.add(word)
        elif brackets or not word.isidentifier():
            continue
        elif before in TAG_KEYWORDS:
            if after == "{":
                tags.add(word)
        elif word in ("static", "typedef"):
            declaring = True
        elif declaring and after in "([=;" and not is_attribute(word, after):
            names.add(word)
            declaring = False
    return names, tags


def is_attribute(word, after):
    return after == "(" and (word.startswith("_") or word.isupper() or word == "alignas")


def with_suffix(text, suffix):
    names, tags = local_names(text)
    # A prefixed tag may complete a declaration in a header.
    tags = {tag for tag in tags if not tag.startswith("weir_")}
    pieces, position = [], 0
    for match, before, after, brackets in walk(text):
        in_record = brackets[-1:] in (["struct"], ["union"])
        is_member = before in (".", "->") or (in_record and after in ";[:,")
        if match[0] in (tags if before in TAG_KEYWORDS else names) and not is_member:
            pieces += [text[position : match.end()], suffix]
            position = match.end()
    return "".join(pieces) + text[position:]


def section(path, text, pasted):
    def paste(match):
        if match[1] in (None, "weir.h"):
            return ""
        places = (folder / match[1] for folder in (path.parent, LIB, LIB.parent / "include"))
        header = next(place for place in places if place.exists())
        if header in pasted:
            return ""
        pasted.add(header)
        return section(header, header.read_text("utf-8"), pasted)

    return f"\n/* ==== {path.relative_to(LIB.parent)} ==== */\n" + INCLUDE.sub(paste, text)


def source_section(path, pasted):
    suffix = "__" + "_".join(path.relative_to(LIB).with_suffix("").parts)
    text = with_suffix(path.read_text("utf-8"), suffix)
    macros = sorted(set(MACRO.findall(text)))
    return section(path, text, pasted) + "".join(f"#undef {name}\n" for name in macros)


def main(directory, header, *sources):
    pasted = set()
    sections = [source_section(Path(source).resolve(), pasted) for source in sources]
    Path(directory).mkdir(parents=True, exist_ok=True)
    Path(directory, "weir.c").write_text(PROLOGUE + "".join(sections), "utf-8")
    shutil.copyfile(header, Path(directory, "weir.h"))


if __name__ == "__main__":
    main(*sys.argv[1:])
