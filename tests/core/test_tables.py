import re
import tracemalloc
from contextvars import copy_context

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cellsense.core.errors import InputError
from cellsense.drivers.columns import Description
from cellsense.inference.tables import DESCRIPTION, Table

CLEAN = "t_s,pdc\n0.5,2400\n1.25,2500\n"


def read(tmp_path, content, columns=None, rate=None):
    (tmp_path / "data.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    context = copy_context()
    context.run(DESCRIPTION.set, Description.parse(columns, rate))
    table = context.run(Table.read, tmp_path / "data.csv")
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
        "Bench test 4,\nLogged 2027-01-02,\n\nT s,pdc\ns,-\n0.5,2400\n1.25,2500\n",
        "# The pdc, as logged; rate, gain: 100, 2\nOffsets,1,2,3\n# " + CLEAN,
        "t_s,pdc\n[ms],counts\n500,2400\n1250,2500\n",
        "Time (µs);PDC [counts]\n500000;2400\n1250000;2500\n",
        "t_s  pdc\n0.5  2400 \n1.25 2500\n",
        CLEAN + "1.5",
        CLEAN + "1.5,-",
        CLEAN + "\0" * 100,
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
        ("Title\n\nt_s,pdc\ns,-\n0,1\n1\n2,3\n", "row 6: 1 values under 2 column names"),
        ("t_s,pdc\ndays,-\n0,1\n", "t_s is given in 'days'; expected s, ms"),
        ("Time,pdc\n0,1\n", "found Time, pdc. Say which is which with --columns 't_s=Time'"),
        ("0,1\n1,1\n", "has no header; list its columns in their order"),
        ("t_s,pdc\n10:00:00,1\nnoon,1\n", "row 3: t_s is 'noon'; expected a time"),
    ],
)
def test_anything_ambiguous_gets_a_message_with_file_row_and_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read(tmp_path, content)


@pytest.mark.parametrize(
    ("content", "columns", "rate"),
    [
        ("Test 4\nClock,Pressure,pdc\n0,2400,1\n250,2500,1\n", "t_s=Clock:ms,pdc=pressure", None),
        ("0,2400\n250,2500\n", "t_s:ms,pdc", None),
        ("Test 4\n\n7;2400;0\n8;2500;0,25\n", "_,pdc,t_s", None),
        ("7\t2400\t0\n8\t2500\t0.25\n", "t_s=3,pdc=2", None),
        ("pdc\n2400\n2500\n", None, 4),
        ("t_s,pdc\n9,2400\n9,2500\n", None, 4),
        ("Count,pdc\n0,1200\n1,1250\n", "t_s=Count:0.25,pdc:2", None),
        ("stamp,pdc\n2027-01-02T23:59:59.900+01:00,2400\n2027-01-02T23:00:00.150Z,2500\n", None, None),
        ("t_s;pdc\n02.01.2027 23:59:59,900;2400\n03.01.2027 00:00:00,150;2500\n", None, None),
        ("t_s,pdc\n1/2/2027 12:59:59.9 PM,2400\n1/2/2027 1:00:00.15 PM,2500\n", None, None),
    ],
)
def test_other_columns_units_and_clocks_give_ours(tmp_path, content, columns, rate):
    assert read(tmp_path, content, columns, rate) == [[0, 2400], [0.25, 2500]]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ("t_s=Tme", "there is no column 'Tme' for t_s; found t_s, pdc"),
        ("t_s:days", "t_s is given in 'days'"),
        ("t_s=", "expected OURS=THEIRS"),
        ("t_s,t_s", "name t_s twice"),
    ],
)
def test_a_wrong_description_is_explained(tmp_path, columns, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, CLEAN, columns)


def test_a_last_line_that_is_cut_within_its_last_number_is_left_out_with_a_warning(tmp_path, caplog):
    text = "t_s,pdc\n" + "\n".join(f"{row},2400" for row in range(30))
    assert (len(read(tmp_path, text)), caplog.text) == (30, "")
    assert read(tmp_path, text[:-2]) == read(tmp_path, text)[:-1]
    assert "row 31: the last line is cut off" in caplog.text


@pytest.mark.parametrize(
    ("line", "outcome"),
    [
        ("", []),
        (" , ", []),
        ('9000,"7"', [[9000, 7]]),
        ("+9000., 007", [[9000, 7]]),
        ("9000,7,", [[9000, 7]]),
        ("9000,true", "row 9002: pdc is 'true'"),
        ("9000,[7]", "row 9002: pdc is '[7]'"),
        ("9000,NaN", "row 9002: pdc is 'NaN'"),
        ("9000,7,7\n9000", "row 9002: 3 values"),
    ],
)
def test_an_odd_line_deep_in_a_long_file_is_read_as_in_a_short_one(tmp_path, line, outcome):
    rows = [[row, row % 4000] for row in range(18_000)]
    lines = [f"{t_s},{pdc}" for t_s, pdc in rows]
    text = "\n".join(["t_s,pdc", *lines[:9000], line, *lines[9000:], "18000"])
    if isinstance(outcome, str):
        with pytest.raises(InputError, match=re.escape(outcome)):
            read(tmp_path, text)
    else:
        assert read(tmp_path, text) == rows[:9000] + outcome + rows[9000:]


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
