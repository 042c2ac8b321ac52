"""What can be known of the manual without a cluster."""

import functools
import os
import re
import shlex

from integration.harness import ROOT, run, run_holdfast
from integration.manual.pages import PAGES, blocks, prose

LANGUAGES = {"sh", "console", "text", "yaml", "json", "nft", "haproxy"}
LANGUAGES |= {"python", "java", "go", "js"}


def test_every_block_has_a_language_and_a_note_that_holds():
    faults = []
    for block in blocks():
        if block.language not in LANGUAGES:
            faults.append(f"{block} needs one of the languages {sorted(LANGUAGES)}")
        if block.language == "text" and re.search(r"^(\$ |scripts/|kcat )", block.text, re.M):
            faults.append(f"{block} holds commands")
        if runner := re.fullmatch(r"run by (\S+)", block.note):
            test = ROOT / runner[1]
            name = block.page.name.replace("README.md", "README")
            beside = "".join(file.read_text() for file in test.parent.glob("*.py"))
            if not (test.is_file() and name in beside):
                faults.append(f"{block}: neither {runner[1]} nor its helpers name this page")
        elif block.note and not re.fullmatch(r"not run: .{10,}", block.note):
            faults.append(f"{block} has a note that is neither 'run by' nor 'not run:'")
    assert not faults, "\n".join(faults)


@functools.cache
def offered(*words):
    lines = run_holdfast("completion", "bash", "--", *words).stdout.splitlines()
    return {line.split("\t")[0] for line in lines}


def test_every_holdfast_command_that_is_named_exists_with_its_flags():
    named = [(block, line) for block in blocks() for line in block.commands()]
    for page in PAGES:
        named += [(page.name, code) for code in re.findall(r"`(holdfast\s[^`]+)`", prose(page))]
    faults = []
    for place, line in named:
        for call in re.findall(r"(?<![\w/.-])(?<!-u )(?<!--now )holdfast\s+([a-z][^|&;#>]*)", line):
            words = re.sub(r"'[^']*'", "TEXT", call).split()
            name = words[:1]
            if words[0] not in offered(""):
                faults.append(f"{place}: no command {words[0]}")
                continue
            if not offered(*name, "--") and words[1:]:  # the first of two words
                name = words[:2]
            flags = {word.split("=")[0] for word in words if word.startswith("--")}
            if words[1:] and not {"--help", *flags} <= offered(*name, "--"):
                faults.append(f"{place}: holdfast {call}")
    assert len(named) > 100 and not faults, "\n".join(faults)


def test_each_example_of_a_remote_command_gets_as_far_as_calling(ports, tmp_path, monkeypatch):
    """They would change a cluster, so nothing answers them."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ledger.yaml").write_text("format: 1\ntopics: []\n")
    examples = [line for block in blocks() if block.is_generated for line in block.commands()]
    tried = 0
    for line in examples:
        words = shlex.split(re.sub(r" (>|--admin|--wait) \S+", "", line))[1:]
        flags = offered(*words[:2], "--")
        if "--admin" in flags and "--upstream" not in flags:
            result = run_holdfast(*words, "--admin", f"127.0.0.1:{ports[0]}", check=False)
            assert result.returncode == 3, f"{line}\n{result.stderr}"
            tried += 1
    assert tried > 30


def test_every_flag_of_a_script_exists():
    calls = [
        (block, *match.groups())
        for block in blocks()
        for line in block.commands()
        if (match := re.search(r"\bscripts/(build|fuzz|bench|faults|kafka) ([^#&;]*)", line))
    ]
    assert calls
    for block, name, rest in calls:
        sources = [ROOT / "scripts" / name, *(ROOT / "tools" / name).glob("*.py")]
        known = {flag for file in sources for flag in re.findall(r"--[\w-]+", file.read_text())}
        assert set(re.findall(r"--[\w-]+", rest)) <= known, block


def test_every_configuration_is_valid(tmp_path):
    """A block is taken for one if any of its outermost keys is a setting."""
    reference = (ROOT / "docs" / "configuration.md").read_text().split("### An item")[0]
    settings = set(re.findall(r"^\| `(\w+)", reference.split("<!--")[1], re.M))
    shown = [
        block
        for block in blocks()
        if block.language == "yaml" and settings & set(re.findall(r"^\w+", block.text, re.M))
    ]
    faults = []
    for block in shown:
        (tmp_path / "f").write_text(block.text)
        env = dict.fromkeys(re.findall(r"\$\{(\w+)\}", block.text), "sixteen-or-more-bytes")
        flags = ["--skip-files", "--upstream", "a:1", "--config", tmp_path / "f"]
        if mistakes := run_holdfast("check", *flags, check=False, env=env).stderr:
            faults.append(f"{block}: {mistakes}")
    assert len(shown) > 3 and not faults, "\n".join(faults)


def test_nft_takes_the_firewall_rules():
    shown = [block for block in blocks() if block.language == "nft"]
    assert shown
    for block in shown:
        rules = block.text.replace("!= holdfast", "!= root")
        alone = ["unshare", "--net", *["--map-root-user"] * (os.geteuid() != 0)]
        run([*alone, "nft", "--check", "--file", "-"], stdin=rules)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_and_paths_lead_somewhere():
    """A link's title names a test in the file that it leads to."""
    faults = []
    for page in *PAGES, ROOT / "integration" / "README.md":
        for target, test in re.findall(r'\]\((?!https?:)([^) ]+)(?: "(\w+)")?\)', prose(page)):
            path, _, anchor = target.partition("#")
            file = page.parent / path if path else page
            if not file.exists() or (anchor and anchor not in anchors(file)):
                faults.append(f"{page.name}: {target}")
            elif test and f"def {test}(" not in file.read_text():
                faults.append(f"{page.name}: {target} has no {test}")
        paths = re.findall(
            r"[\s`]((?:scripts|integration|tools|conf)/[\w/.-]*\w)(?![\w*])", page.read_text()
        )
        faults += [f"{page.name}: {path}" for path in paths if not (ROOT / path).exists()]
    assert not faults, "\n".join(faults)


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"](docs/{page.name})" not in prose(PAGES[0])] == []
