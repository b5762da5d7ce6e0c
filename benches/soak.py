"""Many small commits to one table, and a commit and a checkpoint on a table of very many files."""

import argparse
import json
import os
import random
import statistics
import sys
import time
from datetime import datetime
from pathlib import Path

import workloads
from confluent_kafka import Producer
from deltalake import DeltaTable
from harness import HERE, Service, count_letters, create_topic, drain, kafka, print_table, status_mib, variables, verify

FILE = HERE / "orders.toml"


def soak(brokers: str, folder: Path, commits: int) -> None:
    create_topic(brokers, "soak", 4)
    env = variables("soak", brokers, folder) | {"COMMIT_EVERY": "10ms"}
    producer, rng = Producer({"bootstrap.servers": brokers, "linger.ms": 1}), random.Random(1)
    truth, sent = {"rows": 0, "sum": 0, "rejected": 0}, 0
    # The commits, the seconds that they took, and the memory, now and then.
    samples: list[tuple[float, float, float]] = [(0, 0, 0)]
    with Service(FILE, env) as service:
        service.wait("running", 1)
        while samples[-1][0] < commits:
            for _ in range(50):
                for _ in range(10):
                    text, _, qty = workloads.orders(rng, sent := sent + 1, bad := rng.random() < 0.0005)
                    producer.produce("soak", text.encode(), partition=sent % 4)
                    truth["rejected" if bad else "rows"] += 1
                    truth["sum"] += 0 if bad else qty
                producer.poll(0)
                time.sleep(0.004)
            now = service.metrics()
            samples.append(
                (now["commits_total"], now["commit_duration_seconds_sum"], status_mib(service.process.pid, "VmRSS"))
            )
        producer.flush()
        service.wait("records_total", sent)
        totals = service.metrics()
    table, rows = DeltaTable(folder / "soak"), []
    verify(table, "qty", count_letters(brokers, "soak.dead"), truth)
    for tenth in range(1, 10):
        part = [sample for sample in samples if tenth * commits <= 10 * sample[0] <= (tenth + 1) * commits]
        millis = 1000 * (part[-1][1] - part[0][1]) / (part[-1][0] - part[0][0])
        memory = statistics.mean(sample[2] for sample in part)
        rows.append([f"to {(tenth + 1) * commits // 10:,}", f"{millis:.1f}", f"{memory:.1f}"])
    print_table(["Commits", "Mean ms for a commit", "Mean MiB"], rows)
    with Service(FILE, env) as service:
        service.wait("running", 1)
    first, *_, read = (
        datetime.fromisoformat(line.split()[0]) for line in service.log.read_text().partition("joining")[0].splitlines()
    )
    print(f"\n{totals['files_total']:,.0f} files were written and {len(table.file_uris())} are left.")
    print(f"The average row was rewritten {totals['compacted_rows_total'] / totals['rows_total']:.1f} times.")
    print(f"A restart had read the table after {(read - first).total_seconds():.2f} s.")


def many_files(brokers: str, folder: Path, files: int) -> None:
    """The files are empty, but named and dated so that upkeep must weigh each."""
    table = folder / "large"
    env = variables("large", brokers, folder)
    workloads.produce("orders", 1000, brokers, "large", bad_share=0)
    drain(FILE, env)
    actions = map(json.loads, (table / f"_delta_log/{2:020}.json").read_text().splitlines())
    add, rng = next(action["add"] for action in actions if "add" in action), random.Random(1)
    prefix, version = add["path"].rpartition("-")[0], 2
    producer = Producer({"bootstrap.servers": brokers})
    for title, each in (("from commits", files // 100), ("from its checkpoint", 0)):
        for version in range(version + 1, version + 101):  # noqa: B020
            lines = ['{"commitInfo":{}}']
            for _ in range(each):
                (path := table / f"{prefix}-{rng.getrandbits(128):032x}.snappy.parquet").touch()
                os.utime(path, (0, 0))
                stats = add["stats"].replace("user_", f"user_{rng.getrandbits(40)}")
                lines.append(json.dumps({"add": add | {"path": path.name, "size": 128 << 20, "stats": stats}}))
            (table / f"_delta_log/{version:020}.json").write_text("\n".join(lines))
        (table / "_deltasift/cleaned").unlink(missing_ok=True)
        producer.produce("large", workloads.orders(rng, 0, False)[0].encode())
        producer.flush()
        figures, version = drain(FILE, env), version + 1
        if json.loads((table / "_delta_log/_last_checkpoint").read_text())["version"] != version:
            sys.exit("no checkpoint was written")
        print(
            f"With {files:,} files, a start {title}, a commit and all upkeep: "
            f"{figures.seconds:.1f} s, {figures.peak_mib} MiB."
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--commits", type=int, default=10_000)
    parser.add_argument("--files", type=int, default=200_000)
    args = parser.parse_args()
    with kafka() as (brokers, folder):
        soak(brokers, folder, args.commits)
        many_files(brokers, folder, args.files)


if __name__ == "__main__":
    main()
