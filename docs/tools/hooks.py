"""MkDocs hooks that bring in the README, the tutorials, and other files that pages link to.

Links are written to work in the repository, and are translated here for the site.
"""

import posixpath
import re
from functools import partial
from pathlib import Path

from mkdocs.structure.files import File
from nbconvert import MarkdownExporter

ROOT = Path(__file__).resolve().parents[2]
NOTEBOOKS = sorted(path.relative_to(ROOT).as_posix() for path in ROOT.glob("tutorials/*.ipynb"))
# Code, which is left alone, or else the target of a link to a local file.
_LINK = re.compile(r"(?s:```.*?```)|`[^`\n]*`|(?<=\]\()(?P<target>[^)#:\s]+)(?=[)#])")


def on_config(config):
    [section] = (entry for entry in config.nav if "Tutorials" in entry)
    section["Tutorials"] = [_address(notebook) for notebook in NOTEBOOKS]


def on_files(files, config):
    pages = [f"docs/{page.src_uri}" for page in files.documentation_pages()]
    sources = ["README.md", "CHANGELOG.md", *NOTEBOOKS, *pages]
    sources.remove("docs/index.md")

    def add(address, content):
        if old := files.get_file_from_path(address):
            files.remove(old)
        files.append(File.generated(config, address, content=content))

    def translated(source, match):
        if not match["target"]:
            return match[0]
        target = posixpath.normpath(posixpath.join(posixpath.dirname(source), match["target"]))
        if target not in sources and (ROOT / target).exists():
            sources.append(target)
        return posixpath.relpath(_address(target), posixpath.dirname(_address(source)) or ".")

    for source in sources:  # The list grows as links are found.
        if _address(source).endswith(".md"):
            add(_address(source), _LINK.sub(partial(translated, source), _markdown(source, add)))
        else:
            add(_address(source), (ROOT / source).read_bytes())


def _address(source):
    """Where a file or folder of the repository lies on the site."""
    if source in ("README.md", "docs"):
        return "index.md"
    if (ROOT / source).is_dir():
        return f"{source}/files.md"
    return re.sub(r"\.ipynb$", ".md", source.removeprefix("docs/"))


def _markdown(source, add):
    path = ROOT / source
    if path.is_dir():
        names = sorted(item.name for item in path.iterdir() if item.name[0] not in "._")
        return "\n".join([f"# {source}\n", *(f"- [{name}]({path.name}/{name})" for name in names)])
    if path.suffix == ".ipynb":
        text, resources = MarkdownExporter().from_filename(path, {"unique_key": path.stem})
        for name, picture in resources["outputs"].items():
            add(f"tutorials/{name}", picture)
        return text
    return path.read_text(encoding="utf-8")
