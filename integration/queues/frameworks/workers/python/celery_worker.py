# mypy: allow-untyped-decorators
"""celery_worker.py [JOB...]: Celery's worker, or with jobs the program that sends them."""

import os
import sys

import job
from celery import Celery
from celery.exceptions import Reject

IS_FIXED = "FIXED" in os.environ

app = Celery("jobs", broker="confluentkafka://" + os.environ["BOOTSTRAP"])
if IS_FIXED:
    app.conf.update(task_acks_late=True, worker_concurrency=1, worker_prefetch_multiplier=1)


@app.task(name="work")
def work(path: str) -> None:
    try:
        job.run(path)
    except RuntimeError as error:
        if IS_FIXED:
            raise Reject(error, requeue=True) from error
        raise


if sys.argv[1:]:
    for each in sys.argv[1:]:
        work.apply_async([each], queue=os.environ["TOPIC"])
else:
    app.worker_main(["worker", "--queues", os.environ["TOPIC"] + ".queue"])
