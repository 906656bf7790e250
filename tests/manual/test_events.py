from gateway.domain.events import EventType
from tests.helpers.paths import ROOT


def test_every_event_is_in_the_docs():
    page = (ROOT / "docs" / "reference" / "events.md").read_text(encoding="utf-8")

    assert [event for event in EventType if f"`{event}`" not in page] == []
