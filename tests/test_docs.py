"""The manual's commands and programs run as written, except those marked as needing something more."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from rsbench.workflows.demo import run_demo

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(<!-- not run.*-->\n)?```(sh|python)\n((?s:.*?))```")


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clone")
    for name in ("baselines", "synth", "leaderboard"):
        shutil.copytree(ROOT / name, folder / name)
    run_demo(folder / "rsbench-demo")
    return folder


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, clone, cli, monkeypatch):
    monkeypatch.chdir(clone)
    for not_run, language, text in BLOCK.findall(page.read_text(encoding="utf-8")):
        if language == "python":
            program = compile(text, page, "exec")
            if not not_run:
                exec(program, {})
            continue
        for words in (shlex.split(line, comments=True) for line in text.replace("\\\n", "").splitlines()):
            if words[:1] == ["rsbench"]:
                # Asking for help still checks that each option exists.
                outcome = cli(*words[1:], *["--help"] * bool(not_run))
                assert outcome.status == 0, f"{words}: {outcome.err}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        headings = re.findall("^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE) if anchor else []
        assert not anchor or anchor in [
            re.sub(r"[^\w-]", "", text.lower().replace(" ", "-")) for text in headings
        ]
