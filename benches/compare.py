"""Fills a topic, drains it with deltasift and then with Spark, checks both against the right answer, and compares."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import workloads
from brokers import Broker
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, TopicPartition
from deltalake import DeltaTable, QueryBuilder

HERE = Path(__file__).parent
BINARY = Path(os.environ.get("CARGO_TARGET_DIR", HERE.parent / "target"), "release/deltasift")
# Each workload's usual number of messages, and the column whose sum is known.
WORKLOADS = {
    "orders": (10_000_000, "qty"),
    "logs": (6_000_000, "millis"),
    "addresses": (4_000_000, "id"),
    "taxi": (2_000_000, "taxi_id"),
}


@dataclass
class Figures:
    seconds: float
    cpu_seconds: float
    peak_mib: int
    table_mib: int = 0


def run_deltasift(name: str, brokers: str, pipeline: str, table: Path) -> Figures:
    """The whole process, from start to exit."""
    env = os.environ | {"PIPELINE": pipeline, "BROKERS": brokers, "TOPIC": name, "TABLE": str(table)}
    command = [str(BINARY), "run", str(HERE / f"{name}.toml"), "--until-end", "--listen", "127.0.0.1:0"]
    started, peak_kib = time.monotonic(), 0
    process = subprocess.Popen(command, env=env | {"RUST_LOG": "deltasift=warn"})
    # The kernel's own figure for a child starts from its parent's size, so the peak is read while it runs.
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        _, _, peak = Path(f"/proc/{process.pid}/status").read_text().partition("VmHWM:")
        peak_kib = int(peak.split()[0]) if peak else peak_kib
        time.sleep(0.01)
    _, status, usage = ended
    if status:
        sys.exit("deltasift failed")
    return Figures(time.monotonic() - started, usage.ru_utime + usage.ru_stime, peak_kib // 1024)


def run_spark(name: str, brokers: str, table: Path) -> Figures:
    command = [sys.executable, str(HERE / "spark/job.py"), name, "--brokers", brokers, "--topic", name]
    done = subprocess.run([*command, "--table", str(table)], capture_output=True, text=True, cwd=table.parent)
    if done.returncode:
        sys.exit(f"Spark failed:\n{done.stderr[-3000:]}")
    return Figures(**json.loads(done.stdout.splitlines()[-1]))


def count_letters(brokers: str, topic: str) -> int:
    consumer = Consumer({"bootstrap.servers": brokers, "group.id": "count", "enable.partition.eof": True})
    consumer.assign([TopicPartition(topic, 0, OFFSET_BEGINNING)])
    count = 0
    while (message := consumer.poll(60)) is not None and not (error := message.error()):
        count += 1
    consumer.close()
    if message is None or error is None or error.code() != KafkaError._PARTITION_EOF:
        sys.exit(f"cannot read {topic} to its end")
    return count


def verify(figures: Figures, table: Path, column: str, letters: float, truth: dict[str, int]) -> Figures:
    """Exits unless the table and the letters are the right answer. Removes the table."""
    query = (
        QueryBuilder().register("t", DeltaTable(table)).execute(f'select count(*) "rows", sum({column}) "sum" from t')
    )
    found = pa.table(query.read_all()).to_pylist()[0] | {"rejected": letters}
    if any(found[key] != truth[key] for key in found):
        sys.exit(f"{table.name} is wrong: {found}, and not {truth}")
    figures.table_mib = sum(file.stat().st_size for file in table.glob("*.parquet")) >> 20
    shutil.rmtree(table)
    return figures


def compare(name: str, brokers: str, folder: Path, args: argparse.Namespace) -> str:
    usual, column = WORKLOADS[name]
    count = round(usual * args.scale)
    print(f"{name}: sending {count:,} messages", file=sys.stderr)
    truth = workloads.produce(name, count, brokers, name, args.partitions, bad_share=args.bad)
    os.sync()
    runs = []
    for run in range(args.runs):
        table = folder / f"{name}-{run}"
        figures = run_deltasift(name, brokers, table.name, table)
        runs.append(verify(figures, table, column, count_letters(brokers, f"{table.name}.dead"), truth))
        print(f"{name}: deltasift {runs[-1]}", file=sys.stderr)
    ours = sorted(runs, key=lambda figures: figures.seconds)[len(runs) // 2]
    ours.peak_mib = max(figures.peak_mib for figures in runs)
    table = folder / f"{name}-spark"
    figures = run_spark(name, brokers, table)
    # Spark's warm-up sends its letters too.
    spark = verify(figures, table, column, count_letters(brokers, f"{name}.spark-dead") / 2, truth)
    pairs = [
        f"{count / ours.seconds:,.0f} / {count / spark.seconds:,.0f}",
        f"{ours.cpu_seconds:.1f} / {spark.cpu_seconds:.1f}",
        f"{ours.peak_mib:,} / {spark.peak_mib:,}",
        f"{ours.table_mib:,} / {spark.table_mib:,}",
    ]
    return f"| `{name}` | {spark.seconds / ours.seconds:.1f}x | {' | '.join(pairs)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="WORKLOAD", help=f"any of {', '.join(WORKLOADS)} (default: all)")
    parser.add_argument("--scale", type=float, default=1, help="times the usual number of messages")
    parser.add_argument("--partitions", type=int, default=8)
    parser.add_argument("--bad", type=float, default=0.005, help="the share of bad messages")
    parser.add_argument("--runs", type=int, default=3, help="of deltasift; the median is shown")
    args = parser.parse_args()
    if unknown := set(args.names) - set(WORKLOADS):
        parser.error(f"no such workload: {', '.join(unknown)}")
    with tempfile.TemporaryDirectory() as scratch:
        broker = Broker(Path(scratch, "kafka")).wait()
        try:
            rows = [compare(name, broker.address, Path(scratch), args) for name in args.names or WORKLOADS]
        finally:
            broker.stop()
    print("Each pair is deltasift / Spark. Every table and count of dead letters was the right answer.\n")
    print("| Workload | Ratio | Messages a second | CPU seconds | Peak MiB | Table MiB |\n|---|---|---|---|---|---|")
    print("\n".join(rows))


if __name__ == "__main__":
    main()
