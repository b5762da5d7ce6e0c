"""What an earlier release stored still opens whole."""

import json
import shutil

from confluent_kafka import TopicCollection
from rig import ROOT

FIXTURE = ROOT / "tests/fixtures/format-1"
MESSAGES = ["id,amount\n1,1.50", "amount,id\n2.50,2\n$3.50,3", "id,amount\n4,4.50"]


def test_a_table_with_an_unsettled_outbox_is_resumed(rig):
    rig.name, rig.topic, rig.dead_topic = "fixture", "fixture.raw", "fixture.dead"
    rig.create_topic(rig.topic)
    rig.send_raw(*MESSAGES)
    shutil.copytree(FIXTURE / "table", rig.table)
    # The topic is a copy of the one that the table read, so its id is put in by the documented rule.
    uuid = rig.admin.describe_topics(TopicCollection([rig.topic]))[rig.topic].result(30).topic_id
    number = ((uuid.get_most_significant_bits() ^ uuid.get_least_significant_bits()) % 2**64) >> 1
    (rig.table / f"_delta_log/{4:020}.json").write_text(
        json.dumps({"txn": {"appId": "deltasift/fixture/fixture.raw/id", "version": number}})
    )
    env = {"BROKERS": rig.address, "TABLE": str(rig.table)}
    text = (FIXTURE / "pipeline.toml").read_text()
    rig.file.write_text(text)

    rig.drain(env=env)
    assert sorted((row["id"], row["off"]) for row in rig.rows()) == [(1, 0), (2, 1), (4, 2)]
    assert [(letter.key, letter.value, letter["line"]) for letter in rig.letters()] == [(b"k", b"$3.50,3", "3")]
    assert rig.outboxes() == []

    rig.file.write_text(text + 'clean = [{ remove = "$" }]\n')
    rig.command("replay", env=env)
    assert sorted((row["id"], str(row["amount"]), row["off"]) for row in rig.rows())[2] == (3, "3.50", 1)
    assert rig.json("status", env=env)["totals"] == {
        "accepted": 3,
        "rejected": 1,
        "skipped": 3,
        "recovered": 1,
        "discarded": 0,
    }
