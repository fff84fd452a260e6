"""List the public API from rustdoc's pages, and fail if an item has no example.

Usage: api.py FOLDER, with the facade's pages, such as target/doc/batchlin.
"""

import html
import re
import sys
from collections.abc import Iterator
from pathlib import Path

ITEM = re.compile(r"(?:struct|enum|trait|fn|type|constant)\.(\w+)\.html")
DECLARATION = re.compile(r'<pre class="rust item-decl">(.*?)</pre>', re.DOTALL)
# An impl block, a variant, a method or a field.
MEMBER = re.compile(
    r'class="(?:code-header|section-header)">(.*?)</(?:h3|h4|code)>', re.DOTALL
)
SECTION = re.compile(
    r'<h2 id="([\w-]+)" class="[\w ]*section-header">.*?</h2>', re.DOTALL
)
OWN_SECTIONS = ("variants", "implementations", "required-methods", "provided-methods")
EXAMPLE = "rust-example-rendered"


def text(markup: str) -> str:
    """Return one line of Rust, without the markup and the layout."""
    plain = html.unescape(re.sub(r"<[^>]+>", "", markup.replace("<div", " <div")))
    line = " ".join(plain.replace("§", "").split()).replace("( ", "(")
    line = line.removesuffix("(/* private fields */);")
    return re.sub(r",? \)", ")", line).rstrip(",")


def sections(page: str) -> dict[str, str]:
    """Split a page at its headings; the part before them has the name ""."""
    parts = ["", *SECTION.split(page)]
    return dict(zip(parts[::2], parts[1::2], strict=True))


def signatures(parts: dict[str, str]) -> Iterator[str]:
    """Yield an item's declaration, its members, and the traits that it has."""
    yield text(DECLARATION.findall(parts[""])[0]).split(" {")[0].split(" // ")[0]
    for name, part in parts.items():
        for member in map(text, MEMBER.findall(part)):
            is_impl = member.startswith("impl")
            if name == "synthetic-implementations":
                wanted = re.search(r" (Send|Sync) for", member) is not None
            elif name in ("trait-implementations", "foreign-impls", "implementors"):
                wanted = is_impl and "StructuralPartialEq" not in member
            else:
                wanted = name in OWN_SECTIONS and not is_impl
            if wanted and not member.startswith(("Fields", "Errors", "Panics")):
                yield member


def without_example(name: str, parts: dict[str, str]) -> Iterator[str]:
    """Yield the item, and each of its own methods, if it has no example."""
    own = "".join(parts.get(section, "") for section in ("", *OWN_SECTIONS))
    if EXAMPLE not in own:
        yield name
    for method in re.split(r'<section id="(?:ty)?method\.', own)[1:]:
        if EXAMPLE not in method:
            yield name + "::" + method.split('"')[0]


def main() -> None:
    """Print a line for each declaration."""
    root, lacking = Path(sys.argv[1]), list[str]()
    for file in sorted(root.rglob("*.html")):
        item, page = ITEM.fullmatch(file.name), file.read_text(encoding="utf-8")
        if item and DECLARATION.search(page):
            name = "::".join([*file.parent.relative_to(root).parts, item[1]])
            parts = sections(page)
            for signature in signatures(parts):
                print(f"{name}: {signature}")
            lacking.extend(without_example(name, parts))
    if lacking:
        sys.exit("no example for " + ", ".join(lacking))


if __name__ == "__main__":
    main()
