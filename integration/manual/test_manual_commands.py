"""Each page's commands, typed in order as a reader would type them.

Only addresses, names and ids are changed. A command with the comment "fails" must fail.
"""

import os
import re
import secrets
import shlex
import signal
import subprocess
from contextlib import ExitStack

import pytest

from integration.harness import ROOT, holdfast_binary, wait_until
from integration.harness.holdfast import SANITIZER_REPORT, environment
from integration.manual.pages import PAGES, commands_to_run

# The topics that pages take for granted, and the other names that they use.
TOPICS = ("orders", "payments", "clicks", "logs.web")
NAMES = re.compile(r"\b(orders|payments|clicks|logs|invoices|mailers|billing|printers)\b")
REFUSAL_ID = re.compile(r"(?<=holdfast approve )[0-9a-f]{12}\b")
SERVES = re.compile(r"^holdfast serve ")
CONSUMES_FOR_EVER = re.compile(r"^(kcat .*-G |\S+-consumer\.sh )(?!.*( -c |--max-messages))")


class Reader:
    def __init__(self, kafka, holdfast, stack):
        self.kafka, self.holdfast, self.stack = kafka, holdfast, stack
        self.suffix = secrets.token_hex(4)
        self.printed = ""
        self.env = environment({}) | {
            "PATH": f"{holdfast_binary().parent}:{os.environ['PATH']}",
            "HOLDFAST_UPSTREAM": kafka.bootstrap,
            "HOLDFAST_LISTEN": holdfast.bootstrap,
            "HOLDFAST_STATE_DIR": str(holdfast.state_dir),
        }

    def own(self, text):
        return NAMES.sub(rf"\1-{self.suffix}", text)

    def adapt(self, line):
        line = re.sub(
            r"\bkafka-([a-z-]+)\.sh", rf"{shlex.quote(str(ROOT))}/scripts/kafka tool \1", line
        )
        line = re.sub(r"\bkafka-1:9092\S*", self.kafka.bootstrap, self.own(line))
        line = line.replace("127.0.0.1:17092", self.holdfast.bootstrap)
        line = line.replace("127.0.0.1:17091", self.holdfast.admin)
        line = line.replace("/var/lib/holdfast", str(self.holdfast.state_dir))
        line = line.replace("/etc/holdfast/", "")
        hosts = set(re.findall(r"([a-z0-9][\w.-]*):\d{2,5}\b|://([\w.-]+)", line))
        assert {a or b for a, b in hosts} <= {"127.0.0.1"}, f"this names another host: {line}"
        return REFUSAL_ID.sub(lambda _: REFUSAL_ID.findall(self.printed)[-1], line)

    def start(self, line):
        screen = self.holdfast.folder / secrets.token_hex(4)
        with screen.open("w") as file:
            process = subprocess.Popen(
                ["stdbuf", "-oL", "bash", "-c", self.adapt(line)]
                if line.startswith("kcat")
                else ["bash", "-o", "pipefail", "-c", self.adapt(line)],
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                cwd=self.holdfast.folder,
                env=self.env,
                start_new_session=True,
            )
        self.stack.callback(lambda: self.end(process, screen))
        return process, screen

    @staticmethod
    def end(process, screen):
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGTERM)
        process.wait(120)
        assert not SANITIZER_REPORT.search(screen.read_text()), screen.read_text()

    def type(self, line):
        process, screen = self.start(line)

        def shows(text):
            assert process.poll() is None, f"{line}\n{screen.read_text()}"
            return text in screen.read_text()

        if SERVES.match(line):
            wait_until(lambda: shows("msg=listening"), line)
        elif CONSUMES_FOR_EVER.match(line):
            wait_until(lambda: shows("a record"), line, timeout=120)
            self.end(process, screen)
        else:
            failed = process.wait(200) != 0
            self.printed += screen.read_text()
            assert failed == ("# fails" in line), f"{line}\n{screen.read_text()}"

    def set_the_scene(self, commands):
        text = "\n".join(commands)
        for name in TOPICS:
            if name.split(".")[0] in text or (name == "orders" and "mailers" in text):
                self.kafka.produce(self.kafka.create_topic(self.own(name)), [b"a record"] * 3)
        (self.holdfast.folder / "holdfast.yaml").touch()
        self.holdfast.env["HOLDFAST_SHARE"] = "serve"  # as on a cluster that has no share groups
        if not any(SERVES.match(line) and "--take-over" not in line for line in commands):
            self.holdfast.start()
        if "holdfast queue" in text and "mailers" in text and ".queue" not in text:
            self.type("kcat -b 127.0.0.1:17092 -G mailers -c 1 orders.queue")
        if "drift accept" in text:
            self.drift(self.own("clicks"))

    def drift(self, topic):
        wait_until(lambda: topic in self.holdfast.http("/api/v1/topics")[1], "the ledger's scan")
        self.kafka.set_config(topic, "retention.ms", 86400000)
        self.holdfast.restart()  # it scans at its start, and then only now and then
        wait_until(lambda: topic in self.holdfast.http("/api/v1/drift")[1], "the drift")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if commands_to_run(page)], ids=lambda page: page.name
)
def test_a_pages_commands_work(kafka, start_holdfast, page):
    commands = commands_to_run(page)
    for line in commands:
        assert not re.search(
            r"^(scripts|build|sudo)|holdfast (restore|failover|gate adopt)", line
        ), f"this is not for a shared cluster, so its block needs a note (see pages.py): {line}"
    with ExitStack() as stack:
        reader = Reader(kafka, start_holdfast(kafka, start=False), stack)
        reader.set_the_scene(commands)
        for line in commands:
            reader.type(line)
