"""A file of the state folder that is empty or cut short is never taken for a new or a whole one."""

import pytest

from integration.harness import Operator, raw, run_holdfast
from integration.store.status import wait_for_store, wait_for_warning

CUTS = pytest.mark.parametrize("is_empty", [True, False], ids=["empty", "cut short"])


def cut(holdfast, name, size):
    """Returns what the file held."""
    file = holdfast.state_dir / name
    whole = file.read_bytes()
    file.write_bytes(whole[:size])
    return whole


@pytest.mark.parametrize("size", [0, 1, 4096])
def test_the_store_is_reported_as_damaged_and_left_as_it_is(kafka, holdfast, size):
    topic = kafka.create_topic(assignment=[[1]])
    holdfast.stop()
    whole = cut(holdfast, "store.db", size)
    wait_for_warning(holdfast.start(), "store.db is damaged")
    assert Operator(holdfast).set_days(topic, 30)
    with raw.Connection(holdfast.broker_address(1)) as connection:
        assert connection.produce(topic, [b"x"]).error == 0
    assert (holdfast.state_dir / "store.db").read_bytes() == whole[:size]

    (holdfast.state_dir / "store.db").unlink()
    wait_for_store(holdfast, up=True)


@CUTS
def test_the_gate_closes_even_without_its_store(holdfast, is_empty):
    Operator(holdfast).run("gate", "hold")
    holdfast.stop()
    cut(holdfast, "gate.json", 0 if is_empty else -1)
    (holdfast.state_dir / "store.db").unlink()
    gate = Operator(holdfast.start(ready=False)).get("status")["gate"]
    assert gate["stage"] == "held" and "gate.json cannot be read" in gate["warnings"][0]


@CUTS
def test_the_list_of_brokers_is_not_used(holdfast, is_empty):
    holdfast.stop()
    cut(holdfast, "brokers", 0 if is_empty else -2)
    line = holdfast.start().wait_for_log("ignored the saved list of brokers", timeout=10)
    assert "damaged" in line["cause"]


@CUTS
def test_the_token_is_not_replaced_or_used(holdfast, is_empty):
    holdfast.stop()
    cut(holdfast, "admin.token", 0 if is_empty else 8)
    refusal = run_holdfast(*holdfast.command()[1:], check=False)
    assert refusal.returncode == 1 and "admin.token must hold one word" in refusal.stderr
