"""What `run` writes, as other programs read it."""

import base64
import json
import subprocess
import tomllib
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
import run as cases
import workloads
from job import start_spark
from rig import ROOT, outcomes

CASES = [
    case
    for path in sorted(ROOT.glob("tests/cases/*.toml"))
    for case in tomllib.loads(path.read_text())["case"]
    if "expect" in case
]


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("spark"))
        session = start_spark("1g")
    yield session
    session.stop()


def spelled(value, kind):
    """A value that Python's deltalake read, as `check --json` spells it."""
    match value:
        case datetime():
            return (value.astimezone(UTC).replace(tzinfo=None).isoformat() + "Z") if value.tzinfo else value.isoformat()
        case date() | Decimal():
            return format(value, "f") if isinstance(value, Decimal) else value.isoformat()
        case bytes():
            return base64.b64encode(value).decode()
        case list() if hasattr(kind, "item_type"):
            return {str(key): spelled(item, kind.item_type) for key, item in value}
        case list():
            return [spelled(item, kind.value_type) for item in value]
        case dict():
            return {key: spelled(item, kind.field(key).type) for key, item in value.items()}
    return value


def test_every_case_goes_through_run_into_a_table(make_rig):
    rigs = []
    for case in CASES:
        rigs.append(rig := make_rig(partitions=1, parse=case["parse"]))
        rig.send_raw(*[message.encode("latin-1" if case.get("bytes") else "utf-8") for message in case["messages"]])
    for at in range(0, len(rigs), 8):
        rigs[at].command("run", *[rig.file for rig in rigs[at + 1 : at + 8]], "--until-end", "--listen", "127.0.0.1:0")
    for case, rig in zip(CASES, rigs, strict=True):
        expected, table = case["expect"].strip().split("\n"), rig.delta().to_pyarrow_table(engine="datafusion")
        found = [[spelled(row[field.name], field.type) for field in table.schema] for row in table.to_pylist()]
        assert cases.normal(found) == cases.normal([json.loads(line) for line in expected if line.startswith("[")]), (
            case["name"]
        )
        reasons = [line.split()[1] for line in expected if line.startswith("reject")]
        assert [letter["reason"] for letter in rig.letters()] == reasons, case["name"]


def test_a_file_piped_with_kcat_is_read_by_deltalake_and_spark(make_rig, spark):
    columns = (
        '{ name = "TRIP", type = "string" }, { name = "AT", type = "bigint" }, { name = "POLYLINE", type = "string" }'
    )
    rig = make_rig(parse=f"columns = [{columns}]")
    text = '"TRIP","AT","POLYLINE"\n' + "".join(f'"T{n}","{n}","[[{n},1],[2,3]]"\n' for n in range(800))
    subprocess.run(["kcat", "-P", "-b", rig.address, "-t", rig.topic], input=text, text=True, check=True)
    rig.drain()
    expected = [(f"T{n}", n, f"[[{n},1],[2,3]]") for n in range(800)]
    assert sorted((tuple(row.values()) for row in rig.rows()), key=lambda row: row[1]) == expected
    assert [tuple(row) for row in spark.read.format("delta").load(str(rig.table)).orderBy("AT").collect()] == expected


EXTREMES = {
    "tinyint": ["-128", "127"],
    "bigint": ["-9223372036854775808", "9223372036854775807"],
    "float": ["-0.1", "3.4e38"],
    "double": ["5e-324", "0.1"],
    "decimal(9,2)": ["-0.01", "9999999.99"],
    "decimal(38,10)": ["-1234567890123456789012345678.0123456789", "1234567890123456789012345678.0123456789"],
    "date": ["0001-01-01", "9999-12-31"],
    "timestamp": ["1969-12-31 23:59:59.999999", "9999-12-31 23:59:59.999999"],
    "timestamp_ntz": ["0001-01-01 00:00:00.000001", "2031-05-01 08:30:00.000501"],
    "string": ["é" * 100 + "a", "\U0010ffff" * 40],
    "boolean": ["false", "true"],
}


def test_statistics_never_hide_a_row_before_or_after_a_checkpoint(make_rig, spark):
    columns = ", ".join(f'{{ name = "c{at}", type = "{kind}" }}' for at, kind in enumerate(EXTREMES))
    parse = (
        f'timezone = "UTC"\ncolumns = [{columns}, {{ name = "s", type = "struct<n:int,l:array<int>>", json = true }}]'
    )
    rig = make_rig(parse=parse, table={"properties": {"delta.checkpointInterval": "4"}})
    for end in (0, 1, None):
        rig.send_raw(
            ",".join("" if end is None else values[end] for values in EXTREMES.values())
            + f',{{"n":{end or 0},"l":[1]}}'
        )
        rig.drain()
        if end == 0:
            continue
        assert bool(list(rig.table.glob("_delta_log/*.checkpoint.parquet"))) == (end is None)
        tests = [
            f"c{at} = cast('{value}' as {kind})"
            for at, (kind, values) in enumerate(EXTREMES.items())
            for value in values
        ]
        table = spark.read.format("delta").load(str(rig.table))
        for test in tests + ["s.n = 1"] + ["c9 is null"] * (end is None):
            assert len(table.where(test).select("c0").collect()) == 1, test
    stats = [
        json.loads(json.loads(line)["add"]["stats"])
        for line in (rig.table / f"_delta_log/{2:020}.json").read_text().splitlines()
        if '"add"' in line
    ]
    assert (stats[0]["minValues"]["c0"], stats[0]["maxValues"]["s"], stats[0]["nullCount"]["c9"]) == (-128, {"n": 0}, 0)


def test_hostile_partition_values(make_rig, spark):
    parse = 'multiline = true\nquote = ""\ndelimiter = "|"\n'
    parse += 'columns = [{ name = "n", type = "int" }, { name = "p", type = "string" }]'
    rig = make_rig(parse=parse, table={"partition_by": ["p"]})
    values = [
        "../../up",
        "a/b",
        "50%25",
        "a b+c",
        "x=y#1?",
        "北京",
        "new\nline",
        "C:\\x*",
        ".",
        "_hidden",
        "é" * 126,
        None,
    ]
    rig.send_raw(*[f"{n}|{value or ''}" for n, value in enumerate(values)], "99|" + "x" * 254)
    rig.drain()
    assert [row["p"] for row in sorted(rig.rows(), key=lambda row: row["n"])] == values
    assert [row.p for row in spark.read.format("delta").load(str(rig.table)).orderBy("n").collect()] == values
    assert [letter["reason"] for letter in rig.letters()] == ["too_large"]
    assert len(list(rig.table.glob("p=*/*.parquet"))) == len(list(rig.folder.rglob("*.parquet"))) == len(values)


@pytest.mark.parametrize("name", workloads.WORKLOADS)
def test_the_benchmarks_workloads_give_the_right_answers(tmp_path, name):
    lines = []
    truth = workloads.generate(
        name, 2000, lambda _, message: lines.append(message.replace(b"\n", b" ")), bad_share=0.05
    )
    found = outcomes(ROOT / f"benches/{name}.toml", "-", input=b"\n".join(lines).decode())
    column = {"orders": "qty", "logs": "millis", "addresses": "id", "taxi": "taxi_id"}[name]
    sums = [one["row"][column] for one in found if "row" in one]
    assert (len(sums), sum(sums), len(found) - len(sums)) == (truth["rows"], truth["sum"], truth["rejected"])
