"""MkDocs hooks: run each page's code, fill in the generated parts, and bring in linked files."""

import logging
import posixpath
import re
import sys
import time
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.exceptions import PluginError
from mkdocs.structure.files import File, Files, InclusionLevel

ROOT = Path(__file__).parents[2]
sys.path.insert(0, str(ROOT / "scripts"))  # MkDocs loads this file on its own, outside its package.

from manual import blocks, chart, reference  # noqa: E402

log = logging.getLogger("mkdocs.manual")
_LINK = re.compile(r"(?<=\]\()(?![a-z]+:)[^)#\s]+")
_FETCH = re.compile(r"""(?:<link [^>]*?href=|<\w+ [^>]*?src=|url\(|@import )["']?((?:https?:)?//[^"')> ]+)""")
_GENERATED = {
    "<!-- Python reference -->": reference.python_reference,
    "<!-- command reference -->": reference.command_reference,
    "<!-- speed chart -->": lambda: "![How many times as fast minrisk is as each job's peer](races.svg)",
}


def on_files(files: Files, config: MkDocsConfig) -> Files:
    def add(address: str, content: str | bytes, inclusion: InclusionLevel = InclusionLevel.UNDEFINED) -> None:
        if (old := files.get_file_from_path(address)) is not None:
            files.remove(old)
        files.append(File.generated(config, address, content=content, inclusion=inclusion))

    pages, linked = ["README.md", *(f"docs/{file.src_uri}" for file in files.documentation_pages())], set()
    for path in pages:
        markdown, figures = _run(path)
        add(_address(path), _relink(markdown, path, linked))
        for name, image in figures.items():
            add(posixpath.join(posixpath.dirname(_address(path)), name), image)
    done = set()
    while linked - done:  # Their code is not run, and they may link to more.
        done.add(path := min(linked - done))
        add(_address(path), _relink(_as_page(path), path, linked), InclusionLevel.NOT_IN_NAV)
    if not (races := chart.read_races(_read("docs/speed.md"))):
        raise PluginError("docs/speed.md has no table of jobs with a column 'Times as fast'.")
    add("races.svg", chart.draw_races(races))
    return files


def on_post_build(config: MkDocsConfig) -> None:
    site = Path(config.site_dir)
    for file in [*site.rglob("*.html"), *site.rglob("*.css")]:
        for address in _FETCH.findall(file.read_text(encoding="utf-8")):
            log.warning("%s loads %s from another host.", file.relative_to(site), address)


def _read(path: str) -> str:
    return (ROOT / path).read_text(encoding="utf-8")


def _run(path: str) -> tuple[str, dict[str, bytes]]:
    session, markdown, start = blocks.Session(path), _read(path), time.perf_counter()
    try:
        markdown = session.run(markdown)
    except blocks.PageError as error:
        log.warning("%s", error)  # A strict build fails, once it has told of every page.
    if (seconds := time.perf_counter() - start) > 2:
        log.info("The code of %s took %.0f s.", path, seconds)
    for marker, generate in _GENERATED.items():
        markdown = re.sub(f"(?m)^{marker}$", lambda _, generate=generate: generate(), markdown)
    return markdown, session.figures


def _address(path: str) -> str:
    """Where a file of the repository is in the site."""
    if path == "README.md":
        return "index.md"
    if path.startswith("docs/"):
        return path.removeprefix("docs/")
    return f"repository/{path.removesuffix('.md')}.md"


def _relink(markdown: str, path: str, linked: set[str]) -> str:
    """Links are written to work in the repository. Those that leave docs/ are added to `linked`."""

    def to_site(link: re.Match[str]) -> str:
        target = posixpath.normpath(posixpath.join(posixpath.dirname(path), link[0]))
        if not (ROOT / target).exists():
            return link[0]  # It is generated, or no link, or MkDocs reports it.
        if _address(target).startswith("repository/"):
            linked.add(target)
        return posixpath.relpath(_address(target), posixpath.dirname(_address(path)) or ".")

    return _LINK.sub(to_site, markdown)


def _as_page(path: str) -> str:
    if path.endswith(".md"):
        return _read(path)
    if (ROOT / path).is_dir():
        names = sorted(file.name for file in (ROOT / path).glob("[a-z]*.py"))
        return f"# {path}/\n\n" + "\n".join(
            f"- [{name}]({posixpath.basename(path)}/{name})" for name in names
        )
    return f"# {path}\n\n````{'python' if path.endswith('.py') else 'text'}\n{_read(path)}````"
