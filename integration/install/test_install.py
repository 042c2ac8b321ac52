"""The Debian package and `cmake --install`, used outside the checkout."""

import re

import pytest

from integration.harness import ROOT, run
from integration.install.installed import Installed, assert_does_its_job, need_packages

# Any of these may be the first to need the optimised build.
pytestmark = pytest.mark.timeout(1800)
UNIT = "lib/systemd/system/holdfast.service"


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    folder = tmp_path_factory.mktemp("package")
    run([ROOT / "scripts" / "build"], timeout=1500)
    run(["cpack", "-G", "DEB", "-B", folder], cwd=ROOT / "build")
    (made,) = folder.glob("holdfast_*.deb")
    return made


@pytest.fixture(scope="module")
def unpacked(package):
    run(["dpkg-deb", "--raw-extract", package, package.parent / "root"])
    return package.parent / "root"


def try_out(folder, kafka, binary, config, under=()):
    prefix = ["env", "--chdir=/", *under, binary]
    with Installed(folder, kafka.bootstrap, prefix=prefix, flags=["--config", config]) as holdfast:
        holdfast.start()
        where = [f"HOLDFAST_ADMIN={holdfast.admin}", f"HOLDFAST_STATE_DIR={holdfast.state_dir}"]
        assert_does_its_job(holdfast, kafka, ["env", "--chdir=/", *where, binary])


def system_calls(*groups):
    names = set()
    for group in groups:
        for line in run(["systemd-analyze", "syscall-filter", group]).stdout.splitlines()[1:]:
            name = line.strip()
            names |= system_calls(name) if name.startswith("@") else {name}
    return names


def test_the_packages_binary_does_its_job_within_the_units_sandbox(unpacked, kafka, tmp_path):
    trace = tmp_path / "trace"
    strace = ["strace", "-D", "--follow-forks", "--output", trace]
    config = unpacked / "etc/holdfast/holdfast.yaml"
    try_out(tmp_path, kafka, unpacked / "usr/bin/holdfast", config, strace)

    calls = trace.read_text(errors="replace")
    unit = (unpacked / "usr" / UNIT).read_text()
    allowed, denied = (line.split() for line in re.findall(r"^SystemCallFilter=~?(.*)", unit, re.M))
    made = set(re.findall(r"^\d+ +(\w+)\(", calls, re.M))
    assert "epoll_wait" in made or "epoll_pwait" in made
    # SQLite calls fchown only for root, which the service is not.
    assert made - (system_calls(*allowed) - system_calls(*denied)) <= {"fchown"}
    families = re.search(r"^RestrictAddressFamilies=(.*)", unit, re.M)[1].split()
    assert set(re.findall(r"socket(?:pair)?\((\w+)", calls)) <= set(families)
    assert "PROT_WRITE|PROT_EXEC" not in calls
    written = re.findall(r'openat\(AT_FDCWD, "([^"]+)", O_(?:WRONLY|RDWR)', calls)
    assert written and all(
        path.startswith((f"{tmp_path}/state/", "/proc/self/")) for path in written
    )
    assert f'"{ROOT}/' not in calls


def test_the_package_names_each_library_and_its_conffile(package, unpacked):
    depends = run(["dpkg-deb", "--field", package, "Depends"]).stdout
    dynamic = run(["readelf", "--dynamic", unpacked / "usr/bin/holdfast"]).stdout
    libraries = re.findall(r"NEEDED.*\[(lib.*)\]", dynamic)
    assert any("rdkafka" in library for library in libraries)
    owners = run(["dpkg-query", "--search", *(f"*-linux-gnu/{name}" for name in libraries)])
    for line in owners.stdout.splitlines():
        assert line.split(":")[0] in re.split(r"[\s,]+", depends), line
    assert (unpacked / "DEBIAN/conffiles").read_text() == "/etc/holdfast/holdfast.yaml\n"
    config = unpacked / "etc/holdfast/holdfast.yaml"
    shown = run([unpacked / "usr/bin/holdfast", "check", "--print", "--config", config]).stdout
    assert re.search(r"^state_dir +/var/lib/holdfast ", shown, re.M)


def test_the_man_page_has_every_command_flag_and_setting(unpacked):
    page = unpacked / "usr/share/man/man1/holdfast.1.gz"
    shown = run(["man", "--warnings", "--local-file", page], env={"MANWIDTH": "200"})
    assert shown.stderr == "" and not re.search("@[A-Z_]+@", shown.stdout)
    commands = (ROOT / "docs" / "commands.md").read_text()
    settings = (ROOT / "docs" / "configuration.md").read_text().split("-->")[1]
    for usage in re.findall(r"^`(holdfast .*)`$", commands, re.M):
        assert usage in shown.stdout
    for name in re.findall(r"^\| `([\w.-]+)", commands + settings, re.M):
        assert name in shown.stdout


def test_cmake_installs_a_sound_unit_and_keeps_a_changed_configuration(package, tmp_path):
    install = ["cmake", "--install", ROOT / "build", "--prefix", tmp_path]
    run(install)
    config = tmp_path / "etc/holdfast/holdfast.yaml"
    config.write_text("upstream.bootstrap: mine:9092\n")
    run(install)
    shown = run([tmp_path / "bin/holdfast", "check", "--print", "--config", config])
    assert "mine:9092" in shown.stdout
    assert f"HOLDFAST_CONFIG={config}" in (tmp_path / UNIT).read_text()

    verdict = run(
        ["systemd-analyze", "verify", tmp_path / UNIT], env={"MANPATH": f"{tmp_path}/share/man"}
    )
    assert "holdfast" not in verdict.stdout + verdict.stderr
    # The threshold is ten times the exposure that it prints.
    run(["systemd-analyze", "security", "--offline=true", "--threshold=16", tmp_path / UNIT])


@pytest.mark.campaign
def test_lintian_has_no_warning(package):
    need_packages("lintian")
    run(["lintian", "--allow-root", "--fail-on", "error,warning", package])


@pytest.mark.campaign
def test_an_install_from_a_clone_outlives_the_clone(kafka, tmp_path):
    """Of the last commit, with the commands of docs/deployment.md."""
    clone, prefix = tmp_path / "clone", tmp_path / "prefix"
    run(["git", "clone", "--quiet", f"file://{ROOT}", clone])
    run([clone / "scripts" / "build"], timeout=1500)
    run(["cmake", "--install", "build", "--prefix", prefix], cwd=clone)
    run(["rm", "-rf", clone])
    try_out(tmp_path, kafka, prefix / "bin/holdfast", prefix / "etc/holdfast/holdfast.yaml")
