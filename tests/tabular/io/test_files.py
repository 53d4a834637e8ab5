import decimal
import gzip
import io
import lzma

import numpy as np
import pandas as pd
import pytest
from etils import epath

from mixmatch_jax import UserError
from mixmatch_jax.data.table_options import FileOptions
from mixmatch_jax.tabular.io import files
from mixmatch_jax.tabular.io.files import read_table


def read(tmp_path, text, name="table.csv", target=None, **options):
    (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return read_table(
        epath.Path(tmp_path / name),
        ["day", "size", "kind"],
        times=["day"],
        target=target,
        options=FileOptions(**options),
    ).frame.reset_index(drop=True)


@pytest.mark.parametrize(
    "text",
    [
        "day,size,kind\n2024-01-31,1234.5,a\n2024-02-01,-2,b\n2024-02-02,,a\n",
        "\ufeffSales\r\n\r\nDay ;SIZE;kind;\r\n31.01.2024;1.234,5;a;\r\n;;;\r\n01.02.2024;\N{MINUS SIGN}2;b;\r\n"
        "02.02.2024;?;a;",
        'day, size, kind\n1/31/2024, 1234.5, "a"\n  \n2/1/2024, -2, b\n2/2/2024, #DIV/0!, a\nTotal, 1232.5,\n',
        'kind\tsize\tday\na\t"$1,234.50"\t31 Jan 2024\nb\t($2.00)\t1 Feb 2024\na\tn/a\t2 Feb 2024\n',
        "day,size,kind\nWed 31/01/2024,1234.5,a\nThu 01/02/2024,-2,b\nFri 02/02/2024,,a\n,616.25,Average\n",
        "day,size,kind\n2024-01-31,1.2345K,a\n2024-02-01,-2,b\n2024-02-02,,a\n\nSource: survey, 2024\n",
        "day,size,kind\n2024-01-31,USD 1234.5,a\n2024-02-01,USD -2,b\n2024-02-02,,a\nSource: a survey,,\n",
        'day,size,kind\n2024-01-31,"R$ 1.234,50",a\n2024-02-01,"-R$ 2,00",b\n2024-02-02,,a\n',
        "day,size,kind\n31012024,1234.5,a\n1022024,-2,b\n2022024,,a\n",
        "day,size,kind\n2024-01-31T00:00:00+09:00,1234.5,a\n2024-02-01T00:00:00+09:00,-2,b\n2024-02-02T00:00:00+09:00,,a\n",
        "day|size|kind\r20240131|1\N{NO-BREAK SPACE}234,5 kg|a\r20240201|-2 kg|b\r20240202|-|a\r",
    ],
)
def test_files_as_people_save_them(tmp_path, text):
    frame = read(tmp_path, text)
    assert sorted(frame.columns) == ["day", "kind", "size"]
    assert (list(frame.day), list(frame.kind)) == (list(pd.date_range("2024-01-31", periods=3)), ["a", "b", "a"])
    np.testing.assert_allclose(frame["size"], [1234.5, -2, np.nan])


@pytest.mark.parametrize(
    ("row", "message", "options", "column", "value"),
    [
        (
            "01/02/2024;1;a",
            r"'day', '01/02/2024'.*--date_order",
            dict(date_order="dmy"),
            "day",
            pd.Timestamp("2024-02-01"),
        ),
        (
            "Dec-15;1;a",
            "15 may be a day or a year.*--date_format",
            dict(date_format="%b-%y"),
            "day",
            pd.Timestamp("2015-12"),
        ),
        ("2024-01-31;1,234;a", r"'size', '1,234'.*--decimal", dict(decimal=","), "size", 1.234),
        ("2024-01-31;1.234;a", r"'size', '1.234'.*--decimal", dict(decimal=","), "size", 1234),
    ],
)
def test_a_doubt_names_its_column_and_the_flag_that_settles_it(tmp_path, row, message, options, column, value):
    with pytest.raises(UserError, match=message):
        read(tmp_path, f"day;size;kind\n{row}\n")
    assert read(tmp_path, f"day;size;kind\n{row}\n", **options)[column][0] == value


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("day,size,kind\n", "no rows"),
        ("day,sizes,kind\n1,1,a\n", "Did you mean sizes"),
        ("day,size,kind\n1,1,a\n2,2\n", "'2,2' has 2 cells"),
        ("day,size,kind\n1,1,a\n2,2,a\n3,about 3,a\n", "'about 3' in row 3.*--categorical size"),
        ("day,size,kind\n,€,\n1,1,a\n2,2,a\n", "'€' in row 1"),
        ("day,size,kind\n2024-13-01,1,a\n", "Cannot read '2024-13-01'"),
        ("day,size,kind\n1,$1,a\n2,€2,a\n", "'€2' in row 2"),
        (
            "day,size,kind\n" + "".join(f"1,{n}.5 {'kg' if n % 2 else 'lb'},a\n" for n in range(12)),
            "holds numbers, but",
        ),
        ("day;size;kind\n1;1.5;a\n2;2,5;a\n", "--decimal"),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, text)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["12.1999", "01.2000"], ["1999-12-01", "2000-01-01"]),
        (["31/12/55", "31/12/08"], ["1955-12-31", "2008-12-31"]),
        (["10:30 13. 01. 2022", "11:00 03. 02. 2022"], ["2022-01-13 10:30", "2022-02-03 11:00"]),
        (["2024-01-01 23:00:00+09:00", "2024-01-02 00:00:00+09:00"], ["2024-01-01 14:00", "2024-01-01 15:00"]),
    ],
)
def test_dates_keep_their_order(tmp_path, cells, expected):
    frame = read(tmp_path, "day,size,kind\n" + "".join(f"{cell},1,a\n" for cell in cells), date_order="dmy")
    assert list(frame.day) == list(pd.to_datetime(expected))


def test_codes_classes_and_an_average_rating_stay_as_they_are(tmp_path):
    frame = read(tmp_path, "day,size,kind,zip\n1,1,Good,02134\n2,2,Poor,10001\n3,none,Average,10001\n", target="size")
    assert (list(frame["size"]), frame.zip[0]) == (["1", "2", "none"], "02134")


def test_parquet_from_a_database(tmp_path):
    frame = pd.DataFrame({"key": [5, 6], "price": [decimal.Decimal("1.5"), None], "tags": [["a"], []]})
    frame.set_index("key", drop=False).to_parquet(tmp_path / "table.parquet")
    found, notes = read_table(epath.Path(tmp_path / "table.parquet"), ["price"])
    assert (list(found), found.price.dtype, notes) == (
        ["key", "price"],
        float,
        ["Not a feature: tags (lists or records)."],
    )


def test_parquet_keeps_its_types_and_its_index(tmp_path):
    frame = pd.DataFrame({"day": pd.date_range("2024-01-31", periods=2), "size": [1.5, None], "kind": ["a", None]})
    frame.set_index("day").to_parquet(tmp_path / "table.parquet")
    found = read_table(epath.Path(tmp_path / "table.parquet"), ["kind"], times=["day"]).frame
    pd.testing.assert_frame_equal(found.drop(columns="kind"), frame.drop(columns="kind"))
    assert list(found.kind.isna()) == [False, True]


def workbook(**sheets):
    with pd.ExcelWriter(buffer := io.BytesIO(), engine="openpyxl") as writer:
        for name, sheet in sheets.items():
            sheet.to_excel(writer, sheet_name=name, index=False, startrow=2)
    return buffer.getvalue()


def test_every_container_holds_the_same_table(tmp_path, monkeypatch):
    clean = read(tmp_path, text := "day,size,kind\n2024-01-31,1.5,Zürich\n2024-02-01,2,007\n")
    for name, contents in {
        "a.csv.gz": gzip.compress(text.encode()),
        "a.CSV.XZ": lzma.compress(text.encode()),
        "a.txt": text.replace(",", "\t").encode("utf-16"),
        "a.xlsx": workbook(data=clean, empty=pd.DataFrame()),
    }.items():
        pd.testing.assert_frame_equal(read(tmp_path, contents, name), clean)
    for name, contents, flag, value in (
        ("a.csv", text.encode("cp1252"), "encoding", "cp1252"),
        ("a.xlsx", workbook(Old=clean[:1], New=clean), "sheet", "new"),
    ):
        with pytest.raises(UserError, match=f"--{flag}"):
            read(tmp_path, contents, name)
        pd.testing.assert_frame_equal(read(tmp_path, contents, name, **{flag: value}), clean)
    monkeypatch.setattr(files, "MAX_BYTES", 1000)
    for contents, message in ((gzip.compress(text.encode() * 99), "over the limit"), (b"plain", "Not a gzipped")):
        with pytest.raises(UserError, match=message):
            read(tmp_path, contents, "a.gz")


@pytest.mark.parametrize(
    ("tickers", "names"), [("A", ["Close", "Open"]), ("AB", ["Close A", "Close B", "Open A", "Open B"])]
)
def test_a_price_download_has_a_header_of_three_lines(tmp_path, rng, tickers, names):
    columns = pd.MultiIndex.from_product([["Close", "Open"], list(tickers)], names=["Price", "Ticker"])
    prices = pd.DataFrame(rng.random((9, len(names))), pd.date_range("2024-01-01", periods=9, name="Date"), columns)
    prices.to_csv(tmp_path / "a.csv")
    frame = read_table(epath.Path(tmp_path / "a.csv"), ["Date", names[0]], times=["Date"]).frame
    assert (list(frame), list(frame.Date)) == (["Date", *names], list(prices.index))
    np.testing.assert_allclose(frame[names], prices)


def test_amounts_of_two_countries_each_keep_their_mark(tmp_path):
    frame = read(tmp_path, 'day,size,kind,fee\n1,0.125,"R$ 2.267,95","USD 2,150"\n2,1.5M,"R$ 5,00",USD 80\n')
    assert frame[["size", "kind", "fee"]].to_numpy().tolist() == [[0.125, 2267.95, 2150], [1.5e6, 5, 80]]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("0 1 #DIV/0!", [0, 1, np.nan]),
        ("0 - 1", [0, np.nan, 1]),
        ("0.50 (0.25) 0.00", [0.5, -0.25, 0]),
        ("0.50 \N{MINUS SIGN}0.25 0.00", [0.5, -0.25, 0]),
    ],
)
def test_marks_and_signs_in_a_target_make_no_classes(tmp_path, cells, expected):
    frame = read(tmp_path, "day,size,kind\n" + "".join(f"1,{cell},a\n" for cell in cells.split()), target="size")
    np.testing.assert_array_equal(frame["size"], expected)


def test_na_among_codes_is_a_category_and_as_a_class_needs_a_word(tmp_path):
    text = "day,size,kind\n1,1,APAC\n1,NA,EMEA\n1,1,NA\n"
    assert read(tmp_path, text).isna().sum().tolist() == [0, 1, 0]
    with pytest.raises(UserError, match="--keep_na or --nokeep_na"):
        read(tmp_path, text, target="kind")
    assert [read(tmp_path, text, target="kind", keep_na=keep).kind.count() for keep in (True, False)] == [3, 2]


@pytest.mark.parametrize(
    ("rows", "count"),
    [
        ("a,2,4\nb,4,6\nTotal (2 rows),6,10\nAverage,3,5", 2),
        ("Shell,2,4\nBP,4,6\nTotal,3,1", 3),
        ("red,1,2\nblue,2,3\ndark red,,", 3),
        ("red,1,2\nblue,2,3\nSource: a survey, 2024", 2),
        ("red,1,2\nblue,2,3\n\nSource:,a survey,", 2),
        ("a,Under 18,Unknown" + "\nb,18-24,1-10" * 5, 6),
        ("1B,Less than $40K,E10.0\n2B,$40K - $60K,I11.1\nSS,$60K - $80K,I12.1", 3),
    ],
)
def test_only_what_is_no_row_is_left_out(tmp_path, rows, count):
    (tmp_path / "a.csv").write_text(f"kind,a,b\n{rows}\n")
    assert list(read_table(epath.Path(tmp_path / "a.csv"), ["kind"]).frame.index) == list(range(count))


def test_a_point_in_a_workbook_is_decimal_and_in_money_may_not_be(tmp_path):
    sheet = pd.DataFrame({"day": [1, 2], "size": [1.234, 2.125], "kind": ["1,5", "2,5"]})
    assert read(tmp_path, workbook(a=sheet), "a.xlsx").iloc[0].tolist() == [1, 1.234, 1.5]
    with pytest.raises(UserError, match="--decimal"):
        read(tmp_path, "day,size,kind\n1,€1.100,a\n2,€950,a\n")
    assert read(tmp_path, "day,size,kind\n1,$1.50,a\n2,$2K,a\n", target="size")["size"].tolist() == [1.5, 2000]
