"""The generated parts of the reference are what the code gives today."""

from enum import Enum

import pytest

from tests.manual import descriptions
from tests.manual.reference import BLOCK, GENERATORS, PAGES, regenerated


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_page_is_up_to_date(page):
    text = page.read_text(encoding="utf-8")

    assert text == regenerated(text), f"{page.name} is out of date: run scripts/reference"


def test_each_table_is_on_exactly_one_page():
    asked_for = [name for page in PAGES for name in BLOCK.findall(page.read_text(encoding="utf-8"))]

    assert sorted(asked_for) == sorted(GENERATORS)


class Colour(Enum):
    RED = 1
    GREEN = 2
    """Means
    go."""


def test_a_name_without_a_description_is_an_error_and_does_not_borrow_one():
    meanings = descriptions.of_attributes(Colour)

    assert meanings["GREEN"] == "Means go."
    with pytest.raises(LookupError, match="`RED` has no description"):
        meanings["RED"]
