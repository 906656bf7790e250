import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.support.text import csv_line, inert_cell


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1+1", "@SUM(A1)", "  =1", "\uff1d1"])
def test_a_formula_becomes_text(text):
    assert inert_cell(text) == f"'{text}"


@pytest.mark.parametrize("value", ["plain", "a=b", "12.50", "-12.50", -3, 'say "hi", twice'])
def test_other_values_come_back_unchanged(value):
    assert next(csv.reader([csv_line([value, None])])) == [str(value), ""]


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.text('=+@a;,\t\r\n "', max_size=6), min_size=1, max_size=3))
def test_no_cell_is_a_formula_whichever_separator_the_reader_expects(cells):
    for separator in ",;\t":
        for row in csv.reader(io.StringIO(csv_line(cells), newline=""), delimiter=separator):
            assert not any(cell.lstrip(" ").startswith(("=", "+", "@")) for cell in row)
