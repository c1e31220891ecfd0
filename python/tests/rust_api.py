"""The signatures that the `infeed` crate exports, read from the pages that rustdoc makes of it.

Rustdoc's JSON needs a nightly compiler. Its pages need none, and show what macros have made.
"""

import html
import re

from rust_tools import run_against_build
from support import ROOT

MEMBER = re.compile(
    r' id="(?:method|tymethod|variant|structfield|associatedconstant)\.[^"]+"'
    r'.*?<(h[34]|code)(?: class="code-header")?>(.*?)</\1>',
    re.S,
)
IMPLEMENTED = re.compile(
    r'<h3 class="code-header">(impl.*?)</h3>|<h4 class="code-header">(type .*?)</h4>', re.S
)
# These share one line for each type.
PLAIN_TRAIT = re.compile(r"impl(?:<'\w+>)? (\w+)(?:<'\w+>)?")


def rust_declarations(folder):
    """Each item with its members and its traits, when all cargo features are on."""
    manifest = (ROOT / "Cargo.toml").read_text()
    features = re.findall(r"^([\w-]+) =", manifest.split("[features]")[1].split("\n[")[0], re.M)
    flags = [f'--cfg=feature="{name}"' for name in features]
    run_against_build("rustdoc", "src/lib.rs", "--crate-name=infeed", "-o", folder, *flags)
    return declarations_in(folder)


def declarations_in(folder):
    for page in folder.glob("infeed/**/*.*.html"):
        kind, name = page.stem.split(".")
        source = page.read_text()
        if 'http-equiv="refresh"' in source:
            continue
        path = "::".join([*page.parent.relative_to(folder).parts, name])
        yield from (f"{path}: {line}" for line in on_page(source, kind, name))


def on_page(source, kind, name):
    declaration = text_of(re.search(r'<pre class="rust item-decl">(.*?)</pre>', source, re.S)[1])
    head, _, body = declaration.partition(" {")
    yield head + (" { .. }" if kind == "struct" and "private fields" in body else "")
    if kind == "type":
        return
    implemented = []
    for title, section in re.findall(r'<h2 id="([\w-]+)"(.*?)(?=<h2 id=|\Z)', source, re.S):
        if title == "trait-implementations":
            implemented += traits(section, name)
        elif title == "synthetic-implementations":
            # The other automatic traits come and go with Rust's versions.
            implemented += [it for it in traits(section, name) if it.endswith((" Send", " Sync"))]
        elif not title.startswith(("blanket-", "deref-", "implementors", "foreign-")):
            mark = "required " if title.startswith("required-") else ""
            yield from (mark + text_of(member) for _, member in MEMBER.findall(section))
    plain = {it: found[1] for it in implemented if (found := PLAIN_TRAIT.fullmatch(it))}
    yield from (it for it in implemented if it not in plain)
    if plain:
        yield f"impl {', '.join(sorted(plain.values()))}"


def traits(section, name):
    trait = None
    for header, associated_type in IMPLEMENTED.findall(section):
        if associated_type:
            yield f"{trait} {{ {text_of(associated_type)} }}"
        elif "StructuralPartialEq" not in header:
            trait = re.sub(rf" for {name}(<'\w+>)?$", "", text_of(header))
            yield trait


def text_of(markup):
    """On one line, and without what differs between versions of rustdoc."""
    text = html.unescape(re.sub(r"<[^>]*>", "", re.sub(r"</?div[^>]*>", " ", markup)))
    text = re.sub(r"#\[(?!non_exhaustive).*?\]|ⓘ|\bpub ", "", text)
    text = re.sub(r"(?<=\()\s+|,\s+(?=\))", "", text)
    return " ".join(text.split()).replace("Sync + Send", "Send + Sync").rstrip(",;")
