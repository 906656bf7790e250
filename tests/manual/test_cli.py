import re

from tests.helpers.paths import ROOT


def test_the_documentation_names_every_command_and_option(cli):
    page = (ROOT / "docs" / "reference" / "cli.md").read_text(encoding="utf-8")

    def check(*command):
        text, _, commands = cli(*command, "--help").stdout.partition("Commands:")
        assert f"`{' '.join(command)}" in page
        assert [name for name in re.findall(r"--[a-z-]+", text) if name not in page] == []
        for name in re.findall(r"(?m)^  ([\w-]+)", commands):
            check(*command, name)

    check()
