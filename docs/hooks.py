"""MkDocs hooks that give each file which the manual links to a page of its own.

A link such as `../examples/train.rs` works on a git host, but would lead out of the site.
"""

import json
import re
from pathlib import Path

from mkdocs.structure.files import File, InclusionLevel

ROOT = Path(__file__).parent.parent
LINK_TO_SOURCE = re.compile(r"\]\(\.\./([^)#]+?)/?(?:#[^)]*)?\)")
UNSEARCHED = "---\nsearch: {exclude: true}\n---\n\n"


def on_files(files, config):
    pages = files.documentation_pages()
    for name in {it for page in pages for it in LINK_TO_SOURCE.findall(page.content_string)}:
        # Without a page, the link is reported as broken.
        if (ROOT / name).exists():
            options = {"content": page_of(name), "inclusion": InclusionLevel.NOT_IN_NAV}
            files.append(File.generated(config, f"source/{name}.md", **options))


def on_page_markdown(markdown, page, **_):
    return markdown if page.file.generated_by else LINK_TO_SOURCE.sub(r"](source/\1.md)", markdown)


def page_of(name):
    path = ROOT / name
    if path.suffix == ".ipynb":
        blocks = [cell_of(cell) for cell in json.loads(path.read_text())["cells"]]
        blocks.insert(1, f"To run this notebook, open `{name}` in a checkout.")
        return "\n\n".join(blocks)
    if path.is_dir():
        children = sorted(it for it in path.iterdir() if it.is_file())
        body = "\n\n".join(f"## `{it.name}`\n\n{listing_of(it)}" for it in children)
    else:
        body = listing_of(path)
    return f"{UNSEARCHED}# `{name}`\n\n{body}"


def cell_of(cell):
    text = "".join(cell["source"])
    return fenced(text, "python") if cell["cell_type"] == "code" else text


def listing_of(path):
    return fenced(path.read_text(), path.suffix.removeprefix("."))


def fenced(code, language):
    # The fence is longer than any in the code.
    return f"`````{language}\n{code.rstrip()}\n`````"
