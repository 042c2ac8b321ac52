"""The Dockerfile's steps, taken in debootstrap folders. No image is built. It needs root."""

import json
import os
import shlex
import shutil
import signal
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from integration.harness import ROOT, run
from integration.install.installed import Installed, assert_does_its_job, need_packages

pytestmark = [pytest.mark.campaign, pytest.mark.timeout(3600)]


@dataclass
class Stage:
    root: Path
    folder: str = "/"
    user: str = "0:0"
    env: list[str] = field(default_factory=lambda: ["PATH=/usr/sbin:/usr/bin", "HOME=/root"])
    commands: dict[str, list[str]] = field(default_factory=dict)

    def inside(self):
        """What runs a command in the folder, with its own /proc and as its first process."""
        user, group = self.user.split(":")
        return [
            *("env", "-i", *self.env, "unshare", "--pid", "--kill-child", "--mount-proc"),
            *(
                f"--root={self.root}",
                f"--wd={self.folder}",
                f"--setuid={user}",
                f"--setgid={group}",
            ),
        ]

    def shell(self, line):
        return run([*self.inside(), "sh", "-c", line], timeout=1800).stdout

    def path(self, name):
        return self.root / os.path.join(self.folder, name).lstrip("/")


def copy(stage, stages, words):
    if words[0].startswith("--from="):
        (source,) = stages[words[0].removeprefix("--from=")].root.glob(words[1].lstrip("/"))
        shutil.copy(source, stage.path(words[2]))
    else:
        ignored = (ROOT / ".dockerignore").read_text().split()

        def at_the_top(folder, names):
            return shutil.ignore_patterns(*ignored)(folder, names) if folder == str(ROOT) else ()

        shutil.copytree(
            ROOT / words[0], stage.path(words[1]), ignore=at_the_top, dirs_exist_ok=True
        )


def follow_dockerfile(base):
    stages, stage = {}, None
    for line in (ROOT / "Dockerfile").read_text().replace("\\\n", "").splitlines():
        verb, _, rest = line.partition(" ")
        if verb == "FROM":
            assert rest.split()[0] == "debian:12-slim"
            stage = stages[rest.split()[-1]] = Stage(base.with_name(f"stage-{len(stages)}"))
            run(["cp", "--archive", base, stage.root])
        elif verb == "RUN":
            stage.shell(rest)
        elif verb == "COPY":
            copy(stage, stages, shlex.split(rest))
        elif verb == "WORKDIR":
            stage.folder = rest
            stage.path(".").mkdir(exist_ok=True)
        elif verb == "USER":
            stage.user = rest
        elif verb == "ENV":
            stage.env.append(rest)
        elif verb in ("HEALTHCHECK", "ENTRYPOINT", "CMD"):
            stage.commands[verb] = json.loads(rest[rest.index("[") :])
        else:
            assert verb in ("", "#", "VOLUME", "EXPOSE"), f"this test cannot follow {verb}"
    return stage, stages["build"]


@pytest.fixture(scope="module")
def stages(tmp_path_factory):
    need_packages("debootstrap")
    base = tmp_path_factory.mktemp("image") / "base"
    run(["/usr/sbin/debootstrap", "--variant=minbase", "bookworm", base], timeout=1800)
    for name in ("hosts", "resolv.conf"):  # as an engine provides them
        shutil.copy(f"/etc/{name}", base / "etc")
    yield follow_dockerfile(base)
    shutil.rmtree(base.parent)


class Container(Installed):
    """Configured by variables alone, as the Dockerfile asks."""

    def command(self):
        return self.prefix

    def stop(self):
        """unshare passes no signal on."""
        first = Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text()
        os.kill(int(first), signal.SIGTERM)
        self.wait_exit()


def test_the_last_stage_does_its_job_as_a_user_and_tells_its_health(stages, kafka, tmp_path):
    image, _ = stages
    assert image.shell("id -un; command -v gcc || true") == "holdfast\n"
    with Container(tmp_path, None) as holdfast:
        image.env += [
            f"HOLDFAST_UPSTREAM={kafka.bootstrap}",
            f"HOLDFAST_LISTEN={holdfast.bootstrap}",
        ]
        health_check = [*image.inside(), *image.commands["HEALTHCHECK"]]
        holdfast.prefix = [*image.inside(), *image.commands["ENTRYPOINT"], *image.commands["CMD"]]
        assert run(health_check, check=False).returncode != 0
        holdfast.start()
        run(health_check)
        assert_does_its_job(holdfast, kafka, [*image.inside(), "holdfast"])

        # As on a server: root's own state folder is another, and the service's token is found.
        root = Stage(image.root)
        root.shell(f"holdfast gate hold --reason test --admin {holdfast.admin}")


def test_an_upgrade_keeps_the_configuration_and_a_purge_keeps_the_state(stages):
    _, machine = stages
    config, state = (machine.path(name) for name in ("/etc/holdfast", "/var/lib/holdfast"))
    machine.shell("apt-get install -y --no-install-recommends /out/holdfast_*.deb && id holdfast")
    (config / "holdfast.yaml").write_text("upstream.bootstrap: mine:9092\n")
    machine.shell("dpkg --install /out/holdfast_*.deb")
    assert "mine:9092" in machine.shell("holdfast check --print --config /etc/holdfast/*.yaml")
    state.mkdir()
    assert "stay in /var/lib/holdfast" in machine.shell("dpkg --purge holdfast")
    assert state.exists() and not config.exists()
