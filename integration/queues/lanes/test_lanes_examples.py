"""The manual's programs for workers, run as they stand there but for their addresses and names."""

import re
import shutil
import subprocess
import sys

import pytest

from integration.clients.catalog import DRIVERS, go, node
from integration.harness import ROOT, java_command, run, unique, wait_until

PAGE = (ROOT / "docs" / "queues.md").read_text()


@pytest.fixture(scope="module")
def server(kafka, module_holdfast):
    rule = {"max_deliveries": 2, "backoff": {"first": "10ms"}}
    return module_holdfast(kafka, {"queue_defaults": rule})


def example(heading, bootstrap, *names, page=PAGE):
    """The first block under the heading, with a suffix of this run's on each of `names`."""
    code = re.search(rf"^#+ {heading}\n.*?^```\w+\n(.*?)^```", page, re.M | re.S)[1]
    for name in names:
        code = code.replace(name.rpartition("-")[0], name)
    return code.replace("127.0.0.1:17092", bootstrap)


def write(path, code):
    path.write_text(code)
    return path


def python_program(folder, code):
    return [sys.executable, write(folder / "mailer.py", code)]


def java_program(folder, code):
    return java_command(write(folder / "Mailer.java", code))


def spring_program(folder, code):
    return java_command(write(folder / "Mailer.java", code), jars="spring")


def go_program(folder, code):
    go()  # with the same flags, its packages are then in Go's cache
    for name in ("go.mod", "go.sum"):
        shutil.copy(DRIVERS / "go" / name, folder)
    write(folder / "main.go", code)
    run(
        ["go", "build", "-gcflags=all=-N -l -dwarf=false", "-ldflags=-s -w", "-o", "mailer"],
        cwd=folder,
    )
    return [folder / "mailer"]


def node_program(folder, code):
    (folder / "node_modules").symlink_to(node()[1].replace("driver.js", "node_modules"))
    return ["node", write(folder / "mailer.js", code)]


PROGRAMS = {
    "Python": python_program,
    "Java": java_program,
    "Spring": spring_program,
    "Go": go_program,
    "Node": node_program,
}


@pytest.mark.timeout(1500)
@pytest.mark.parametrize("language", PROGRAMS)
def test_a_worker_accepts_good_records_and_releases_a_bad_one(kafka, server, tmp_path, language):
    topic, group = kafka.create_topic(unique("orders")), unique("mailers")
    kafka.produce(topic, [b"1", b"two", b"3", b"4"])
    command = PROGRAMS[language](tmp_path, example(language, server.bootstrap, topic, group))

    def total(name):
        return server.metric(f"holdfast_queue_{name}_total", group=group)

    output = tmp_path / "output"
    with output.open("w") as file, subprocess.Popen(command, stdout=file, stderr=file) as worker:
        try:
            wait_until(
                lambda: (total("accepted"), total("dead_lettered")) == (3, 1),
                ignore=(AssertionError,),
            )
        finally:
            worker.kill()
            print(output.read_text())
    assert sorted(re.findall(r"mailed order (\d+)", output.read_text())) == ["1", "3", "4"]
    assert total("deliveries") == 5
    assert [message.value() for message in kafka.read_all(f"{topic}.dlq")] == [b"two"]


def test_request_and_reply(kafka, server, tmp_path):
    topics = [kafka.create_topic(unique(name)) for name in ("orders", "replies")]
    code = example("Request and reply", server.bootstrap, *topics, unique("mailers"))
    assert run(python_program(tmp_path, code)).stdout == "the answer is 42\n"


def test_fan_out(kafka, server):
    topic = kafka.create_topic(unique("orders"))
    kafka.produce(topic, [b"7"])
    script = example("Fan-out", server.bootstrap, topic, unique("mailers"), unique("billing"))
    assert run(["sh", "-ec", script]).stdout == "mail 7\nbill 7\n"


def test_exactly_once(kafka, server, tmp_path):
    orders, invoices = (kafka.create_topic(unique(name)) for name in ("orders", "invoices"))
    kafka.produce(orders, [b"1", b"not a number", b"3"])
    page = (ROOT / "docs" / "transactions.md").read_text()
    names = orders, invoices, unique("billing")
    code = example("Exactly once", server.bootstrap, *names, page=page)
    with subprocess.Popen(python_program(tmp_path, code)) as worker:
        try:
            letters = f"{orders}.dlq"
            (letter,) = wait_until(lambda: kafka.partitions(letters) and kafka.read_all(letters))
            wait_until(lambda: len(kafka.read_all(invoices)) >= 2, "the invoices")
        finally:
            worker.kill()
    assert letter.value() == b"not a number"
    written = sorted(message.value() for message in kafka.read_all(invoices))
    assert written == [b"invoice for order 1", b"invoice for order 3"]
