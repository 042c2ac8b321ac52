"""Stock frameworks at their defaults do what the table in docs/queues.md says that they do."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from integration.harness import ROOT
from integration.queues.frameworks.catalog import FRAMEWORKS, WORKERS
from integration.queues.frameworks.cell import MISHAPS, Cell

PAGE = (ROOT / "docs" / "queues.md").read_text()

SAFE = {
    "throws": "dead letter",
    "sigkill": "runs again",
    "sigterm": "runs once",
    "long": "runs once",
}

# These commit the job, and then carry on or leave in good order, just as if it had succeeded.
LOST = {
    ("faststream", "throws"),
    ("faststream-confluent", "throws"),
    ("celery", "throws"),
    ("celery", "sigkill"),
    ("confluent-kafka", "throws"),
    ("kafka-go", "throws"),
}

IN_CI = {
    ("spring", "throws"),
    ("spring-retryable", "throws"),
    ("confluent-kafka", "sigkill"),
    ("faststream-fixed", "throws"),
    ("kafkajs", "sigterm"),
}

CELLS = [
    pytest.param(
        (name, mishap),
        id=f"{name}:{mishap}",
        marks=() if (name, mishap) in IN_CI else pytest.mark.campaign,
    )
    for name in FRAMEWORKS
    for mishap in MISHAPS
]


def expected(name, mishap):
    return "lost" if (name, mishap) in LOST else SAFE[mishap]


@pytest.fixture(scope="module")
def outcomes(request, kafka, module_holdfast, tmp_path_factory):
    """The chosen cells all run side by side, since they mostly wait. The long ones go first."""
    chosen = [
        item.callspec.params["cell"]
        for item in request.session.items
        if item.path == request.path and "outcomes" in item.fixturenames
    ]
    # The cluster has share groups of its own, and would otherwise keep the share container.
    holdfast = module_holdfast(kafka, {"share": "serve"})
    folder = tmp_path_factory.mktemp("cells")
    cells = {
        (name, mishap): Cell(kafka, holdfast, FRAMEWORKS[name], folder / f"{name}-{mishap}")
        for name, mishap in sorted(chosen, key=lambda cell: cell[1] != "long")
    }
    with ThreadPoolExecutor(len(cells)) as pool:
        yield {
            key: pool.submit(cell.outcome, key[1], expects_loss=key in LOST)
            for key, cell in cells.items()
        }


@pytest.mark.timeout(1500)
@pytest.mark.parametrize("cell", CELLS)
def test_a_cell_of_the_table(outcomes, cell):
    assert outcomes[cell].result() == expected(*cell)


def table(first_heading):
    """The rows of that table of the page, by their first cell."""
    lines = re.search(rf"^\| {first_heading} \|.*\n.*\n((?:\|.*\n)+)", PAGE, re.M)[1].splitlines()
    rows = [[cell.strip(" *") for cell in line.split("|")[1:-1]] for line in lines]
    return {row[0]: row[1:] for row in rows}


def test_the_manual_shows_the_table():
    assert table("Worker at its defaults") == {
        framework.title: [expected(name, mishap) for mishap in MISHAPS]
        for name, framework in FRAMEWORKS.items()
        if not framework.is_fixed
    }


def test_each_worker_that_loses_a_job_has_a_fix_that_is_run_and_shown():
    losers = {name for name, _ in LOST}
    assert {f"{name}-fixed" for name in losers} == {n for n, f in FRAMEWORKS.items() if f.is_fixed}
    fixes = table("Worker that loses jobs")
    assert set(fixes) == {FRAMEWORKS[name].title.partition(" on ")[0] for name in losers}
    code = "".join(file.read_text() for file in WORKERS.glob("*/*") if file.is_file())
    for (fix,) in fixes.values():
        names = re.findall(r"[\w.]+", " ".join(re.findall("`(.*?)`", fix)))
        assert names and [name for name in names if name not in code] == []
