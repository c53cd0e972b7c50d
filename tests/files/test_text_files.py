"""Text as people save it gives the right matrix, or one line that names the cause."""

import csv
import io
import re
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pynq_mmul.cli.matrix_files import read_matrix
from pynq_mmul.files import reader as text_reader
from pynq_mmul.files.dialect import Dialect
from pynq_mmul.files.numbers import parse_plain_rows, parse_row
from pynq_mmul.files.reader import read_text

MATRIX = [[12, 0, 255], [7, 80, 9]]


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "m.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_matrix(path).tolist()

    return read


@pytest.mark.parametrize(
    "text",
    [
        "12,0,255\n7,80,9\n",
        "12,0,255\r\n7,80,9",
        "12,0,255\r7,80,9\r",
        "12,0,255\r\r\n7,80,9\r\r\n",
        "\ufeff12,0,255\n7,80,9\n",
        "12;0;255\n7;80;9\n",
        "12\t0\t255\n7\t80\t9\n",
        "12|0|255\n7|80|9\n",
        "  12   0 255 \n   7  80\t9\n",
        "12, 0, 255\n7 ,80 , 9\n",
        "12,\t0,\t255\n7,\t80,\t9\n",
        "12,0,255\t\n7,80,9\t\n",
        "\n \n12,0,255\n,,\n\n7,80,9\n\n",
        "12,0,255,\n7,80,9,,\n",
        ",,,\n,12,0,255\n,7,80,9\n",
        '"12","0","255"\n"7","80","9"\n',
        '12, "0" ,255\n7,80,"9"\n',
        "12.0,0.,2.55e+02\n+7,080,9.000\n",
        "12,0;0,00;255\n7;80,0;9\n",
        "12,000;0,000;255,000\n7,000;80,000;9,000\n",
        "12.000;0.000;255.000\n7.000;80.000;9.000\n",
        "12,0\t0,0\t255,0\n7,0\t80,0\t9,0\n",
        "12,0 0,0 255,0\n7,0 80,0 9,0\n",
        '"12,0","0,0","255,0"\n"7,0",80,9\n',
        "0x0C,0x0,0XFF\n0x07,80,0x09\n",
        "0x0c 0x00 0xff\n0x07 0x50 0x09\n",
        "12,\xa00,255\n7,80,9\n",
    ],
)
def test_forms_of_one_matrix_need_no_note(read, capsys, text):
    assert read(text) == MATRIX
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("a,b,c\n12,0,255\n7,80,9\n", "skipped line 1 as a title or header: 'a,b,c'"),
        ("x100,x101,x2\n12,0,255\n7,80,9\n", "line 1"),
        ("Matrix A; 2 x 3\n\nc1,c2,c3\n12,0,255\n7,80,9\n", "2 title or header lines, from line 1 to line 3"),
        ("[2 rows]\n12,0,255\n7,80,9\n", "[2 rows]"),
        ("Report,2024,\n12,0,255\n7,80,9\n", "Report"),
        ("a,b,c\n-,-,-\n12,0,255\n7,80,9\n", "2 title or header lines"),
        ("Matrix A\n12 0 255\n7 80 9\n", "Matrix A"),
        ("Matrix A\n,12,0,255\n,7,80,9\n", "Matrix A"),
        ('"two\nlines",b,c\n12,0,255\n7,80,9\n', "2 title or header lines"),
        ("sep=;\n12;0;255\n7;80;9\n", "sep=;"),
        ("# 1,2,3\n12,0,255\n7,80,9\n# end\n", "2 comment lines"),
        ("```csv\n12,0,255\n7,80,9\n```\n", "2 comment lines"),
        (",0,1,2\n0,12,0,255\n1,7,80,9\n", "column 1 as row labels"),
        (",a,b,c\n5,12,0,255\n3,7,80,9\n", "column 1 as row labels"),
        ('"","V1","V2","V3"\n"1",12,0,255\n"2",7,80,9\n', "column 1 as row labels"),
        ('"V1","V2","V3"\n"1",12,0,255\n"2",7,80,9\n', "column 1 as row labels"),
        ('"V1" "V2" "V3"\n"1" 12 0 255\n"2" 7 80 9\n', "column 1 as row labels"),
        ("id,a,b,c\n1,12,0,255\n2,7,80,9\n", "column 1 as row labels"),
        ("index,a,b,c\n0,12,0,255\n2,7,80,9\n", "column 1 as row labels"),
        ("#ID,A,B,C\n8,12,0,255\n3,7,80,9\n", "column 1 as row labels"),
        ("####\n#MATRIX A\n## Rows\n12,0,255\n#4,5,6\n7,80,9\n#END\n####\n", "6 comment lines"),
        ("c1,c2,c3\n12,0,255\n7,80,9\n", "line 1"),
        ("#,a,b,c\n1,12,0,255\n2,7,80,9\n", "column 1 as row labels"),
        ("name,a,b,c\ntop,12,0,255\nlow,7,80,9\n", "column 1 as row labels"),
    ],
)
def test_what_is_skipped_is_noted(read, capsys, text, note):
    assert read(text) == MATRIX
    assert note in capsys.readouterr().err


@pytest.mark.parametrize(
    "text",
    [
        "75\n66\n",
        "75,\n66,\n",
        "75;\n66;\n",
        "B\n75\n66",
        "x1\n75\n66",
        'Weights\n""\n75\n66\n',
        "2x1 matrix\n75\n66\n",
        '"75,0"\n"66,0"\n',
        "sep=;\n75,0\n66,0\n",
        ",0\n0,75\n1,66\n",
    ],
)
def test_single_column(read, text):
    assert read(text) == [[75], [66]]


@pytest.mark.parametrize(
    ("text", "expected", "note"),
    [
        ("0,1,2\n3,4,5\n", [[0, 1, 2], [3, 4, 5]], "header=False"),
        ("0,1\n5,6\n8,9\n", [[0, 1], [5, 6], [8, 9]], "header=False"),
        ("1,0\n2,0\n3,0\n", [[1, 0], [2, 0], [3, 0]], "decimal commas"),
        ("a,b\n0,5\n1,6\n", [[0, 5], [1, 6]], "header"),
        ("Matrix A\n1 5 5\n2 6 6\n", [[1, 5, 5], [2, 6, 6]], "header"),
        ("-0,5;1,250\n−2;1e-3\n", [[-0.5, 1.25], [-2, 0.001]], ""),
    ],
)
def test_numbers_are_kept_as_data(read, capsys, text, expected, note):
    assert read(text) == expected
    assert note in capsys.readouterr().err


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1,two,3\n4,5,6\n", "line 1, column 2: 'two' is not a number"),
        ("a,b,3\n4,5,6\n", "line 1, column 1: 'a' is not a number"),
        ("1O,2O\n4,5\n", "line 1, column 1: '1O'"),
        ("x,2,3\n4,5,6,7\n", "line 1, column 1: 'x'"),
        ("a,b\n1,x\n4,5\n", "line 2, column 2: 'x'"),
        ("Run 7\n4 5\n", "start it with #"),
        *[(f"{typo}\n66\n57\n", f"line 1, column 1: '{typo}'") for typo in ("7S", "l2", "x75", "NA", "-")],
        ("#N/A,2\n4,5\n", "line 1, column 1: '#N/A'"),
        ("1,2\n#DIV/0!,5\n", "line 2, column 1: '#DIV/0!'"),
        ("1,2\n###,5\n", "line 2, column 1: '###'"),
        ("nan,nan\n4,5\n", "line 1, column 1: 'nan'"),
        ("1,2\n4,inf\n", "line 2, column 2: 'inf'"),
        ("1,2\n4,1e999\n", "line 2, column 2: '1e999' is too large"),
        ("1,2\n4,1_0\n", "line 2, column 2: '1_0'"),
        ("1,2\n4,5;\n", "line 2, column 2: '5;'"),
        ("1,2\n4,5\nTotal\n", "line 3, column 1: 'Total'"),
        ("1,2,3\n\n4,5\n6,7,8\n", "line 3: this row has 2 values, but should have 3"),
        ("1,2\n3,4,5\n6,7,8\n", "line 1: this row has 2 values, but should have 3"),
        ("1,2\n3\n", "line 2: this row has 1 value,"),
        ("1;2;3\n4,5,6\n7,8,9\n", "line 1, column 1: '1;2;3'"),
        (",2,3\n4,5,6\n", "line 1, column 1: the cell is empty"),
        (",0,1\n4,5,6\n", "line 1, column 1: the cell is empty"),
        ("1\t\t3\n4\t\t6\n", "line 1, column 2: the cell is empty"),
        ("1,2,3\n4,5,\n", "line 2, column 3: the cell is empty"),
        ("a,b,c\n1,2,\n4,5,\n", "line 2, column 3: the cell is empty"),
        ('1\n""\n3\n', "line 2, column 1: the cell is empty"),
        ('5,"1,000"\n', "line 1, column 2: '1,000' may be 1 or, with a thousands separator, 1000"),
        ("5\t1,000\n", "'1,000' may be"),
        ("5;1.000\n", "'1.000' may be"),
        ("0,5;1.000\n", "'1.000' may be"),
        ("1,500;2,250;900\n100;200;300\n", "'1,500' may be 1.5 or, with a thousands separator, 1500"),
        ("1 500,5\t2 250,5\n3 500,1\t4 400,2\n", "line 1, column 1: '1 500,5' has thousands separators"),
        ("1 500;20\n3;4\n", "'1 500' has thousands separators"),
        ("1 500,2 250\n3 100,4 200\n", "'1 500' has thousands separators"),
        ("1\xa0500\n2\xa0250\n", "has thousands separators"),
        ("1\u202f500 7\n2\u202f250 8\n", "has thousands separators"),
        ("AB\nCD\n10\n20\n", "line 1, column 1: 'AB' is not a number; if it is hexadecimal, write 0xAB"),
        ("ab c3\n10 20\n", "hexadecimal"),
        ("// three bytes\n10\n20\n", "$readmemh"),
        ("5;1.234,5\n", "'1.234,5' has thousands separators"),
        ("", "found no rows of numbers"),
        ("\n,,\n# nothing\n", "found no rows of numbers"),
        ("a,b\n", "found no rows of numbers; line 1 is 'a,b'"),
        ("1,2\n".encode("utf-16"), "not UTF-8 text"),
        ("Größe\n1,2\n".encode("cp1252"), "not UTF-8 text"),
    ],
)
def test_refusals_name_the_cause(read, content, message):
    with pytest.raises(ValueError, match=r"m\.csv: ") as refusal:
        read(content)
    assert message in str(refusal.value)
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize("error", ["#NV", "#N/D", "#WERT!", "#¡VALOR!", "#ЗНАЧ!", "#NAAM?", "#溢出!", "####"])
@pytest.mark.parametrize("rest", ["", ";5;6", ",5,6", "\t5\t6", " 5 6", "\t#NV\t#NV"])
def test_a_row_that_starts_with_a_spreadsheets_error_is_no_comment(read, error, rest):
    sound = rest[:1].join("123") if rest else "1"
    for line in range(3):
        rows = [sound] * 3
        rows[line] = error + rest
        with pytest.raises(ValueError, match=f"line {line + 1}, column 1: '{re.escape(error)}'"):
            read("\n".join(rows))


def test_mistakes_far_below_the_head(read):
    with pytest.raises(ValueError, match="line 40002, column 2: 'x'"):
        read("a,b\r\n" + "10,20\r\n" * 40_000 + "1,x")
    with pytest.raises(ValueError, match="line 201, column 1: '9' stands in a column that is empty"):
        read(",1,2\n" * 200 + "9,1,2\n")


def test_an_endless_line_is_refused():
    with pytest.raises(ValueError, match="a line is longer than"):
        read_matrix("/dev/zero")


@pytest.mark.parametrize("later", [-1, -129, 256, 40_000, 65_537, 0.5])
@pytest.mark.parametrize("earlier", [100, 200, -100])
def test_a_later_block_widens_the_type(read, monkeypatch, earlier, later):
    monkeypatch.setattr(text_reader, "BLOCK_CHARACTERS", 1)
    assert read(f"{earlier}\n{later}\n{earlier}\n") == [[earlier], [later], [earlier]]


@given(
    st.integers(1, 4).flatmap(
        lambda width: st.lists(
            st.lists(st.integers(-1100, 1100), min_size=width, max_size=width), min_size=1, max_size=9
        )
    ),
    st.sampled_from(",;\t "),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["", "Title\n", "# note\n\n"]),
    st.sampled_from(["\n", "\n\n"]),
    st.integers(1, 40),
)
def test_agrees_with_the_csv_module_wherever_blocks_end(rows, separator, quoting, title, line_end, block):
    stream = io.StringIO()
    csv.writer(stream, delimiter=separator, quoting=quoting, lineterminator=line_end).writerows(rows)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text_reader, "BLOCK_CHARACTERS", block)
        matrix = read_text(io.StringIO(title + stream.getvalue()))
    assert matrix.values.tolist() == rows
    last_line = title.count("\n") + (len(rows) - 1) * len(line_end) + 1
    assert matrix.place(len(rows) - 1, 0) == f"line {last_line}, column 1"


@settings(max_examples=400)
@given(
    st.lists(
        st.lists(st.text('0123456789012---.,;" e', max_size=4), min_size=2, max_size=2),
        min_size=1,
        max_size=2,
    ),
    st.sampled_from([Dialect(",", width=2), Dialect(" ", width=2), Dialect(";", 1, 2, 0, False, True, ".")]),
)
def test_the_quick_parsers_accept_only_what_the_careful_one_does(rows, dialect):
    lines = [dialect.separator.join(row) for row in rows]
    if (
        any(line.strip(dialect.separator + ' "') for line in lines)
        and (quick := parse_plain_rows(lines, dialect)) is not None
    ):
        assert quick.tolist() == [parse_row(line, dialect) for line in lines]


def test_memory_stays_near_one_byte_a_value(tmp_path):
    path = tmp_path / "large.csv"
    path.write_text("Title\r\n" + (",".join(["200"] * 1000) + "\r\n") * 4000)
    tracemalloc.start()
    try:
        matrix = read_matrix(path)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert matrix.shape == (4000, 1000)
    assert np.all(matrix == 200)
    assert peak < 2 * matrix.size
