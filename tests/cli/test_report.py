import base64
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest

from botorch_rbi.cli.files.study_file import StudyFile
from botorch_rbi.simulators.outcome import Outcome

NAME, MESSAGE = "<i>$荷$&amp;", '</td><script>alert("{{ 7 * 7 }}")</script>'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.addresses, self.texts = set(), [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)


def test_the_page_is_self_contained_and_users_text_stays_text(toml, command):
    text = toml.read_text().replace("x = [0.0, 2.0]", "x = { lower=0, upper=4, integer=true }")
    toml.write_text(text.replace("load", f'"{NAME}"'), encoding="utf-8")
    store = StudyFile(toml).store()
    for x, load in zip(range(8), [500, 1500, 900, 1300, 1400, 700, 1200, 600], strict=True):
        store.finish(None, {"x": x % 5, NAME: load}, Outcome({"y": 1000 * (x % 5) - load}))
    store.finish(None, {"x": 0, NAME: 1000}, Outcome({"<b>": 1.5}, MESSAGE))
    before = toml.with_suffix(".db").read_bytes()

    assert command("report", toml).status == 0
    page = Page(toml.with_suffix(".html"))
    assert {NAME, MESSAGE, "<b>", "8 done, 1 failed, 0 pending"} <= set(page.texts)
    assert not {"script", "i", "b", "link"} & page.tags
    # The designs 2, 3 and 4 of five are reliable.
    assert next(text for text in page.texts if re.fullmatch(r"[\d.]+%", text)) == "60%"
    assert len(page.addresses) == 7
    pictures = [a.removeprefix("data:image/svg+xml;base64,") for a in page.addresses]
    drawings = [ElementTree.fromstring(base64.b64decode(p, validate=True)) for p in pictures]
    assert NAME in drawings[-1].itertext()
    assert toml.with_suffix(".db").read_bytes() == before


def test_a_study_without_results_has_a_page_that_can_be_renewed(toml, command):
    assert "does not exist yet" in command("report", toml).err
    StudyFile(toml).store()
    assert [command("report", toml).status for _ in range(2)] == [0, 0]
    assert "too few results" in toml.with_suffix(".html").read_text(encoding="utf-8")


@pytest.mark.parametrize("suffix", [".db", ".toml"])
def test_no_other_file_is_overwritten(toml, command, suffix):
    StudyFile(toml).store()
    before = toml.with_suffix(suffix).read_bytes()
    assert "is not a report" in command("report", toml, "-o", toml.with_suffix(suffix)).err
    assert toml.with_suffix(suffix).read_bytes() == before


def test_a_large_study_gets_a_brief_page_that_says_so(toml, command, monkeypatch):
    monkeypatch.setattr("botorch_rbi.report._LARGE", 5)
    for x, load in zip(range(8), [500, 1500, 900, 1300, 1400, 700, 1200, 600], strict=True):
        StudyFile(toml).store().finish(
            None, {"x": x / 4, "load": load}, Outcome({"y": 250 * x - load})
        )
    for options, is_brief in ([], True), (["--full"], False):
        assert command("report", toml, *options).status == 0
        text = "".join(Page(toml.with_suffix(".html")).texts)
        assert ("This study is large" in text, "Progress" in text) == (is_brief, not is_brief)


def test_the_files_device_reaches_the_study(toml, command):
    toml.write_text(f'study.device = "abacus"\n{toml.read_text()}')
    assert "`device` must be" in command("ask", toml).err
