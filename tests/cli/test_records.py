import pytest

from botorch_rbi.cli.files.records import read_text


@pytest.mark.parametrize(
    ("encoding", "note"),
    [("utf-8", "秸静登亨" * 6), ("utf-8", "낵슉셤 맑싶"), ("utf-16", "秸静"), ("cp1252", "5 µm €")],
)
def test_text_comes_back_as_it_was_saved(tmp_path, encoding, note):
    text = f'note = "{note}"\n' + "[design]\nb = [150, 350]  # The width of the beam\n" * 20
    (tmp_path / "a.toml").write_text(text, encoding=encoding)
    assert read_text(tmp_path / "a.toml", 2**20) == text
