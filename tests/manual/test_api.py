from gateway.web.api.endpoints import ENDPOINTS
from gateway.web.mcp.tools import TOOLS
from gateway.web.operations.failures import STATUS_BY_CODE
from tests.helpers.paths import ROOT

DOCS = ROOT / "docs" / "reference"


def missing_from(page, names):
    text = (DOCS / page).read_text(encoding="utf-8")
    return [name for name in names if f"`{name}`" not in text]


def test_the_documentation_names_every_route_code_and_tool():
    routes = [f"{one.method} {one.path.removeprefix('/v1')}" for one in ENDPOINTS]
    assert missing_from("api-and-mcp.md", [*routes, *STATUS_BY_CODE]) == []
    assert missing_from("api-and-mcp.md", [tool.name for tool in TOOLS]) == []
