import csv
import gzip
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from phasenet.errors import InputError
from phasenet.schema import Schema
from phasenet.tables.dialect import Dialect
from phasenet.tables.reader import read as read_table
from phasenet.tables.writer import write_table

CLEAN = "id,v_los,r,y\n007,-1.5,10,0.25\n007,2.25,20,0.25\n7,1234.5,30,1\nNA,4,40,2\nNA,5,50,2\n"
COLUMNS = Schema(["v_los", "r"], ["y"], "id")
EXPECTED = ["007", "7", "NA"], [[[-1.5, 10], [2.25, 20]], [[1234.5, 30]], [[4, 40], [5, 50]]], [[0.25], [1], [2]]
LINES = CLEAN.splitlines()
ALIGNED = "".join("".join(f"{cell:>9}" for cell in line.split(",")) + "\n" for line in LINES)
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def contents(table):
    return table.ids, [bag.tolist() for bag in table.bags], table.targets.tolist()


@pytest.fixture
def read(tmp_path):
    def read(content, name="bags.csv", columns=COLUMNS, **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name, columns, Dialect.of(**options))

    return read


SAVED_FORMS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": GERMAN,
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark": "\ufeff" + CLEAN,
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "blank rows": CLEAN.replace("\n7,", "\n\n  \n,,,\n7,") + "\n,,,\n",
    "title": "Groups, spring 2020\n\n" + GERMAN,
    "title from a spreadsheet": "Groups,,,\n,,,\n" + CLEAN,
    "title of two lines": '"Groups\nof spring",,,\n' + CLEAN,
    "letter case and spaces": CLEAN.replace("id,v_los,r,y", "ID, V LOS ,R,Y"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "quotes": "\n".join(",".join(f'"{cell}"' for cell in line.split(",")) for line in LINES),
    "extra column": "\n".join(line + ',"a,\nb"' for line in LINES),
    "reordered columns": "\n".join(",".join(line.split(",")[::-1]) for line in LINES),
    "scattered rows": "\n".join(LINES[i] for i in (0, 1, 3, 4, 2, 5)),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "single spaces": CLEAN.replace(",", " "),
    "aligned": ALIGNED,
    "aligned, with tabs and a title": "Groups of spring\n" + ALIGNED.replace("    ", "\t"),
    "aligned, with a rule and remarks": ALIGNED.replace("y\n", "y\n --- ---- -- -\n").replace(" 1\n", " 1 # odd\n"),
    "between bars": "".join(f"| {line.replace(',', ' | ')} |\n" for line in [LINES[0], "---,---,---,---", *LINES[1:]]),
    "quotes after spaces": "\n".join(", ".join(f'"{cell}"' for cell in line.split(",")) + ', "a, b"' for line in LINES),
    "comments": "# one, two, three, four\n" * 300 + CLEAN.replace("\n7,", '\n# a 5" lens\n# 007,9,9,0.25\n7,') + "#end",
    "hashed header": "#" + CLEAN,
    "hashed header, as NumPy writes it": "# Four words of title\n# " + CLEAN.replace(",", " "),
    "hash in a cell, and trailing tabs": "#\t"
    + CLEAN.replace(",", "\t").replace("\n", "\t\n").replace("\t\n", "\n", 1),
    "trailing separators on the rows": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "trailing separator on the header": CLEAN.replace("\n", ",\n", 1),
    "units and dashes": "#\n#Column\tid\t(A3)\tname\n\n"
    + CLEAN.replace("y\n", "y\n,km/s,,\n---,----,-,--\n").replace(",", "\t"),
    "hashed units and dashes": "#" + GERMAN.replace("y\n", "y\n# ;km/s; ;\n#---;----;-;--\n"),
    "R's row names": "\n".join([LINES[0], *(f'"{9 - i}",{line}' for i, line in enumerate(LINES[1:]))]).replace(
        ",", " "
    ),
    "R's row names, unquoted": "\n".join([LINES[0], *(f"{i},{line}" for i, line in enumerate(LINES[1:]))]),
    "Fortran's exponents": ALIGNED.replace(" 1234.5", " 1.2345D+03"),
    "a hash over an empty column": "#" + "".join(f",{line}\n" for line in LINES),
    "typographic minus": CLEAN.replace("-", "−"),
}


@pytest.mark.parametrize("form", SAVED_FORMS)
@pytest.mark.parametrize("block", [2**22, 8])
def test_files_as_people_save_them(read, form, block, monkeypatch):
    monkeypatch.setattr("phasenet.tables.formats.delimited.BLOCK_BYTES", block)
    assert contents(read(SAVED_FORMS[form])) == EXPECTED


@pytest.mark.parametrize(
    "text",
    [
        "# a b\n1.5 2\n3 4\n",
        "# Two words\n#a   b\n1.5 2\n#9 9\n3 4\n",
        "#\ta\tb\n1.5\t2\t\n3\t4\t\n",
        "#a;b\n#m;s\n#---;---\n1.5;2\n3;4\n",
        "Made,in,May\n\na,b\n1.5,2\n3,4\n",
        '"a" "b"\n"x" 1.5 2\n"y" 3 4\n',
    ],
)
def test_the_header_is_found_without_any_wanted_name(read, text):
    table = read(text, columns=Schema(None, bag=None))
    assert table.schema.names == ["a", "b"] and table.bags.points.tolist() == [[1.5, 2], [3, 4]]


def test_a_first_row_of_gaps_is_not_the_header(read):
    for text in ("# a b\nnan nan\n1 2\n3 5\n", '"a" "b"\n"1" NA NA\n"2" 1 2\n"3" 3 5\n'):
        assert read(text, columns=Schema(None, bag=None, gaps=None)).gaps == {"a": 1 / 3, "b": 1 / 3}


def test_a_hash_may_be_part_of_a_name(read):
    columns = Schema(["x"], bag="id")
    assert read("id,x\n#1,5\n#2,6\n", columns=columns).ids == ["#1", "#2"]
    assert read("#,id,x\n1,a,5\n2,b,6\n", columns=Schema(["#", "x"], bag="id")).bags.points.tolist() == [[1, 5], [2, 6]]
    assert read("# x,id\n5,a\n", columns=Schema(["# x"], bag="id")).ids == ["a"]
    assert read("x,id\n#N/A,a\n5,a\n", columns=replace(columns, gaps=None)).gaps == {"x": 0.5}
    assert "passed over as comments" in read("id,x\n1,5\n#2,6\n", columns=columns).remarks[0]
    assert read("id,x\na,5\n#a,6\n", columns=columns).bags.points.tolist() == [[5]]
    with pytest.raises(InputError, match="either a comment's mark or the name"):
        read("#,id,x\n1,5,\n2,6,\n", columns=columns)
    mixed = "id,x\na,5\n#b,6\n"
    assert [read(mixed, columns=columns, comments=own).ids for own in (True, False)] == [["a"], ["a", "#b"]]
    with pytest.raises(InputError, match=r"row 3 starts with '#b'.*comments=true"):
        read(mixed, columns=columns)


@pytest.mark.parametrize("first", ["0,1,0.9,0.17", "0,1,2.5,7", "1,1,NA,3", "a,1,0.9,0.17"])
@pytest.mark.parametrize("columns", [Schema(None, bag="0", gaps=None), Schema(["2"], bag="0", gaps=None)])
def test_a_file_without_a_header_keeps_its_first_row(read, first, columns):
    text = f"{first}\n{first[0]},1,4.5,2\n{first[0]},0,5.5,3\n"
    with pytest.raises(InputError, match="header=false"):
        read(text, columns=columns)
    assert len(read(text, columns=columns, header=False).bags.points) == 3


def test_two_numbers_are_never_read_as_one(read):
    assert read("753 556\n100 200\n", columns=Schema(None, bag=None), header=False, decimal="point").bags.points[
        0
    ].tolist() == [753, 556]
    for options in ({}, {"decimal": "point"}):
        with pytest.raises(InputError, match="'753 556', which is not a number: write one number"):
            read(CLEAN.replace("40", "753 556"), **options)
    assert contents(read(GERMAN.replace("1234", "1 234"), decimal="comma")) == EXPECTED


def test_both_forms_of_an_accent_are_one_name(read):
    table = read("id,e\u0301,y\n\xe9,1,\xe9\ne\u0301,2,e\u0301\nb,3,b\n", columns=Schema(["\xe9"], ["y"], "id"))
    assert table.ids == ["\xe9", "b"] and table.schema.classes == ["b", "\xe9"]


def test_forms_that_take_an_option_or_an_ending(read):
    assert contents(read(gzip.compress(CLEAN.encode()), "a [1]*.csv.gz")) == EXPECTED
    assert contents(read(CLEAN.encode("utf-16"), encoding="utf-16")) == EXPECTED
    assert contents(read(GERMAN.replace("1234", "1.234"), decimal="comma")) == EXPECTED
    assert contents(read(CLEAN.replace("1234.5", '"1,234.5"'), decimal="point")) == EXPECTED
    assert contents(read("\n".join(LINES[1:]), columns=Schema(None, ["3"], "0"), header=False)) == EXPECTED


@pytest.mark.parametrize("width", [1, 2, 3])
@pytest.mark.parametrize("separator", [";", "\t"])
def test_decimal_commas_in_a_table_of_numbers_alone(read, width, separator):
    values, names = np.random.default_rng(0).normal(size=(50, width)).round(4), ["a", "b", "c"][:width]
    text = "".join(separator.join(map(str, row)) + "\r\n" for row in [names, *values]).replace(".", ",")
    for features in (names, None):
        table = read(text, columns=Schema(features, bag=None))
        assert table.schema.features == names and table.bags.points.tolist() == values.tolist()
    assert read("a,b\n1,5\n2,25\n", columns=Schema(None, bag=None)).bags.points.tolist() == [[1, 5], [2, 25]]


@pytest.mark.parametrize(
    ("text", "features", "options", "expected"),
    [
        ("Run 1\nx\n1,5\n2,25\n3,75\n", ["x"], {}, [[1.5], [2.25], [3.75]]),
        ("\nx\n 1,5\n 2,25\n13,75 \n", None, {}, [[1.5], [2.25], [13.75]]),
        ("x\n1,5\nNA\n2,5\n", None, {"drop_missing": True}, [[1.5], [2.5]]),
        ("a;b\n1,5 ; 2,5\n3,5 ; 4,5\n", None, {}, [[1.5, 2.5], [3.5, 4.5]]),
        ("a;b\n1.001,5;2.000,5\n3,5;4,5\n", None, {"decimal": "comma"}, [[1001.5, 2000.5], [3.5, 4.5]]),
        ("mass, kg\n1,5\n2,5\n", None, {"decimal": "comma"}, [[1.5], [2.5]]),
        ("1,5\n2,5\n", None, {"decimal": "comma", "header": False}, [[1.5], [2.5]]),
        ('a,b\n"1,5","2,5"\n', None, {"decimal": "comma"}, [[1.5, 2.5]]),
        ("Counts\n450,550\n1,5\n2,25\n", ["450", "550"], {}, [[1, 5], [2, 25]]),
        ("0,1\n1,5\n2,25\n", None, {"header": True}, [[1, 5], [2, 25]]),
        ("0,1,2\n0.5,1.5,2\n", None, {}, [[0.5, 1.5, 2]]),
        ("g,x\nP0|7,3\nP1|8,4\n", ["x"], {}, [[3], [4]]),
    ],
)
def test_commas_that_may_or_may_not_separate(read, text, features, options, expected):
    assert read(text, columns=Schema(features, bag=None), **options).bags.points.tolist() == expected


def test_lines_longer_than_the_csv_modules_limit_on_a_cell(read):
    text = ",".join(f"x{i}" for i in range(800)) + "\n" + ",".join(["0.5" + "0" * 200] * 800) + "\n"
    assert read(text, columns=Schema(["x799"], bag=None)).bags.points.tolist() == [[0.5]]


def test_a_dot_before_three_digits_is_decimal_once_anything_shows_it(read):
    text = "id;v_los;r;y\na;1.234;2;3\n"
    for shown in (text.replace(";", ","), text.replace(";", "\t"), text.replace(";2;", ";0.125;")):
        assert read(shown).bags.points[0, 0] == 1.234
    assert [read(text, decimal=mark).bags.points[0, 0] for mark in ("point", "comma")] == [1.234, 1234]


def test_unnamed_columns_are_not_features(read):
    text = "\n".join(f"{i or ''},{line}," for i, line in enumerate(LINES))
    assert contents(read(text, columns=Schema(None, ["y"], "id"))) == EXPECTED


def test_row_numbers_are_a_feature_only_by_name(read):
    rng = np.random.default_rng(0)

    def table(index):
        return "index,x\n" + "".join(f"{number},{rng.normal()}\n" for number in index)

    for index in (range(1, 41), rng.permutation(3000)[:2000]):  # as written, and after filtering and sorting
        with pytest.raises(InputError, match=r"'index' only numbers the rows.*features="):
            read(table(index), columns=Schema(None, bag=None))
        assert read(table(index), columns=Schema(["index"], bag=None)).bags.points[:, 0].tolist() == list(index)
    for counts in (rng.poisson(50, 40), rng.integers(10**6, size=40), [*range(2000), 7]):
        assert read(table(counts), columns=Schema(None, bag=None)).schema.features == ["index", "x"]


def test_parquet(tmp_path):
    columns = {"y": [0.25, 0.25, 1, 2, 2], "r": [10, 20, 30, 40, 50], "v_los": np.float32([-1.5, 2.25, 1234.5, 4, 5])}
    pq.write_table(
        pa.table({**columns, "id": pa.array(["007", "007", "7", "NA", "NA"]).dictionary_encode()}),
        tmp_path / "a.parquet",
    )
    assert contents(read_table(tmp_path / "a.parquet", COLUMNS, Dialect.of())) == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("2.25", ""), r"bags.csv, row 3 \(bag '007'\), column 'v_los' is empty.*drop_missing"),
        (CLEAN.replace("\n7,1234.5", "\n \n\n7,NaN"), r"row 6 \(bag '7'\), column 'v_los' is empty or marked"),
        (CLEAN.replace("40", "forty"), r"row 5 \(bag 'NA'\), column 'r' is 'forty', which is not a number"),
        (CLEAN.replace("40", "inf"), r"row 5 .* is inf"),
        (CLEAN.replace("40", "9.97e36"), r"row 5 .*missing=\[9.97e\+36\]"),
        (CLEAN.replace("50,2", "50,3"), r"row 6 \(bag 'NA'\), column 'y' is 3, but the bag's earlier rows have 2"),
        (CLEAN.replace("\n7,", "\n,"), "row 4, column 'id' is empty"),
        (CLEAN.replace(",r,", ",radius,"), "no column 'r': its columns are 'id', 'v_los', 'radius', 'y'"),
        ("\n".join(line + "," + line.split(",")[2] for line in LINES), "2 columns that could be 'r'"),
        (CLEAN + "Total,1244.25,150,5.5\n", "totals row"),
        (CLEAN + "Alle,1244.25,150,5.5\n", "totals row"),
        (CLEAN.replace("2.25", "2,25"), "row 3 has 5 cells, not 4"),
        (ALIGNED.replace("2.25", "    "), "row 3 has 3 cells, not 4.*write NA"),
        (CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1) + "7,1,2,1,\n" * 300 + "7,1,5,2,1\n", "row 307 has 5"),
        (CLEAN.replace("\n", ",a\n").replace("1,a", '1,"a'), "row 4 opens a quote"),
        ("id;v_los;r;y\n".replace(";", "\t") + "a\t1.5\t2\t3\na\t1,5\t2\t3\n", "write all numbers alike"),
        ("id v_los r y\nM 31 1 2 3\nM 33 1 2 3\n", "row 2 has 5 cells, not 4.*put quotes"),
        (CLEAN + "x,1", "row 7 has 2 cells, not 4"),
        (CLEAN.replace("1234.5", '"1,234"'), "decimal=comma"),
        ("id;v_los;r;y\na;1,234;2;3\n", "could mark decimals or thousands"),
        ("id;v_los;r;y\na;980;2;3\na;-1.234;2;3\n", "row 3 .* is '-1.234', where '.' could mark decimals or thousands"),
        (CLEAN.replace("NA", "é").encode("cp1252"), "encoding"),
        (LINES[0], "no data rows"),
        ("", "is empty"),
    ],
)
def test_faults_are_named(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_a_target_cannot_be_a_feature(read):
    with pytest.raises(InputError, match="another use"):
        read(CLEAN, columns=Schema(["r", "y"], ["y"], "id"))


def test_rows_are_dropped_when_asked_and_counted(read, caplog):
    table = read(CLEAN + "gone,-9999,1,3\n007,,1,0.25\n,1,1,1\n", missing=[-9999], drop_missing=True)
    assert contents(table) == EXPECTED and "3 rows with a missing value were dropped" in table.note
    assert "dropped 3 rows with a missing value" in caplog.text and "1 bags have no rows left" in caplog.text


@pytest.mark.parametrize("seed", range(12))
def test_random_tables_come_back_whole(tmp_path, seed, monkeypatch):
    monkeypatch.setattr("phasenet.tables.sheet.BLOCK_VALUES", 2**18)
    rng = np.random.default_rng(seed)
    rows = 150_000 if seed < 2 else rng.integers(1, 40)  # the long ones take several batches
    names = np.array(["007", "7", "7.0", "#1", 'a "b"', "x;y,z", "é画", "1e3", "null", "'); DROP TABLE t;--"])
    bag, x = rng.integers(len(names), size=rows), rng.normal(size=(rows, 2)) * 10.0 ** rng.integers(-9, 9, 2)
    path = tmp_path / f"table.{['csv', 'parquet', 'tsv'][seed % 3]}"
    write_table(path, [('the "bag"', names[bag].tolist()), ("a", x[:, 0]), ("b", x[:, 1]), ("y", bag / 3)])
    order = list(dict.fromkeys(bag.tolist()))
    expected = names[order].tolist(), [x[bag == b].tolist() for b in order], [[b / 3] for b in order]
    assert contents(read_table(path, Schema(None, ["y"], 'the "bag"'), Dialect.of())) == expected


def test_written_text_is_not_a_formula(tmp_path):
    write_table(
        tmp_path / "out.csv", [("=id", ["=1+1", "@a", "-2+3", "-5", "007"]), ("y", -np.ones(5)), ("y", np.ones(5))]
    )
    rows = list(csv.reader((tmp_path / "out.csv").read_text().splitlines()))
    assert rows[:2] == [["'=id", "y", "y_"], ["'=1+1", "-1", "1"]]
    assert [row[0] for row in rows[2:]] == ["'@a", "'-2+3", "-5", "007"]
