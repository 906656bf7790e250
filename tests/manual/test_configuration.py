import re

from gateway.support.tomlfile import Table
from tests.helpers.paths import ROOT


def test_the_documentation_names_every_setting():
    page = (ROOT / "docs" / "reference" / "configuration.md").read_text(encoding="utf-8")
    tables = [
        table for table in Table.__subclasses__() if table.__module__.startswith("gateway.config")
    ]
    names = {f.alias or name for table in tables for name, f in table.model_fields.items()}
    assert "duplicate_window" in names
    assert [name for name in names if not re.search(rf"`\[?{name}(\.NAME)?\]?`", page)] == []
