import re
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cellsense.core.errors import InputError
from cellsense.inference.tables import Table

CLEAN = "t_s,pdc\n0.5,2400\n1.25,2500\n"


def read(tmp_path, content):
    (tmp_path / "data.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    table = Table.read(tmp_path / "data.csv")
    return np.column_stack([table.times(), table.counts(["pdc"], 0, 4095)]).tolist()


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "sep=,\n" + CLEAN,
        "t_s;pdc\n0,5;2400\n1,25;2500\n",
        "t_s\tpdc\n0,5\t2400\n1,25\t2500",
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "PDC, Note, T_S\n2400, a, 0.5\n2500, b, 1.25\n",
        "\nt_s,pdc\n\n0.5,2400\n,\n1.25,2500\n\n\n",
        't_s,pdc\n"0,5","2400"\n"1,25","2500"\n',
        "t_s;pdc;;\n0,5;2400;;\n1,25;2500;;\n",
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, content):
    assert read(tmp_path, content) == [[0.5, 2400], [1.25, 2500]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("t_s,pdc\n0,1\n\n1,high\n", "data.csv, row 4: pdc is 'high'; expected a number"),
        ("t_s\n0\n", "data.csv: the column 'pdc' is missing"),
        ("t_s,pdc,PDC\n0,1,2\n", "'pdc' appears twice"),
        ("t_s,pdc\n0,5,2400\n", "row 2: 3 values under 2 column names"),
        ('t_s,pdc\n0,"2,400"\n', "row 2: pdc is '2,400', and the comma could mark decimals or thousands"),
        ("t_s;pdc\n0;2.400\n", "row 2: pdc is 2.4; expected a whole number"),
        ("t_s,pdc\n2,1\n1,1\n", "row 3: t_s goes back"),
        ("t_s,pdc\n", "has no data"),
    ],
)
def test_anything_ambiguous_gets_a_message_with_file_row_and_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read(tmp_path, content)


def test_a_long_file_takes_a_few_times_its_size_in_memory(tmp_path):
    columns = [f"e{number}" for number in range(20)]
    rows = [columns, *([str(1000 + row)] * 20 for row in range(20_500))]
    size = (tmp_path / "long.csv").write_text("\n".join(map(",".join, rows)))
    tracemalloc.start()
    table = Table.read(tmp_path / "long.csv")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6 * size
    assert table.numbers(["e19"])[:, 0].tolist() == list(range(1000, 21_500))


@given(st.text('t_spdc,;\t\n\r" 0123.-e\x00', max_size=60) | st.binary(max_size=60))
def test_any_text_gives_finite_numbers_or_a_message_that_names_the_file(tmp_path, tail):
    try:
        outcome = np.isfinite(read(tmp_path, b"t_s,pdc\n" + (tail if isinstance(tail, bytes) else tail.encode()))).all()
    except InputError as error:
        outcome = "data.csv" in str(error)
    assert outcome


@pytest.mark.parametrize(
    ("cell", "times", "message"),
    [
        (",", 20_000_000, "row 2: longer than the limit of 100,000 characters"),
        ('"\n",', 5_000_000, "longer than the limit of 100,000 characters"),
        ("\n", 20_000_000, "more than the limit of 15,000,000 lines"),
    ],
    ids=["one line", "one quoted row", "lines"],
)
def test_a_file_past_a_limit_is_refused_before_it_is_split_into_cells(tmp_path, cell, times, message):
    size = (tmp_path / "huge.csv").write_text("t_s,pdc\n" + cell * times)
    tracemalloc.start()
    with pytest.raises(InputError, match=message):
        Table.read(tmp_path / "huge.csv")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * size


def test_named_columns_are_limited_but_a_spreadsheets_empty_ones_are_not(tmp_path):
    assert read(tmp_path, CLEAN.replace("\n", "," * 16_382 + "\n")) == [[0.5, 2400], [1.25, 2500]]
    with pytest.raises(InputError, match="has 2002 columns; the limit is 2000"):
        read(tmp_path, CLEAN.replace("\n", ",1" * 2000 + "\n"))
