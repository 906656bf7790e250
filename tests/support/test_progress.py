import re
import threading

import pytest

from gateway.support import progress
from tests.helpers.clock import eventually


@pytest.fixture
def often(monkeypatch):
    monkeypatch.setattr(progress, "_SECONDS_PER_LINE", 0.001)


def test_a_job_that_ends_at_once_says_nothing(capsys):
    with progress.shown("Counting"):
        assert sum(progress.through("Counting", range(1000), 1000)) == 499_500

    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("noted", "line"),
    [
        (("Counting", 0.426), "Counting, 42%"),
        (("Counting", 1.5), "Counting, 100%"),
        (("Counting",), "Counting"),
        (("Reading \x1b[2J.csv",), "Reading \\x1b[2J.csv"),
    ],
)
def test_a_job_that_is_silent_itself_is_still_heard_from(often, capsys, noted, line):
    def is_told():
        out, err = capsys.readouterr()
        assert not out
        return re.search(rf"^\[0:00:\d\d\] {re.escape(line)}$", err, re.MULTILINE)

    with progress.shown("Starting"):
        progress.note(*noted)
        eventually(is_told)


def test_a_job_that_fails_is_told_of_no_more(often):
    with pytest.raises(KeyError), progress.shown("Starting"):
        raise KeyError

    assert "progress" not in {thread.name for thread in threading.enumerate()}
