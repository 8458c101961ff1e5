#!/usr/bin/env python3
"""Times `krm-splice remediate --watch` with 1,000 targets, and counts its requests while idle.

usage: tests/with-cluster benches/watch.py
"""

import json
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import IO

from workloads import Object, resource, rules, write

TARGETS = 1000
IDLE_SECONDS = 10


def target(number: int, source: str) -> Object:
    rule = {
        "sourceRef": {"kind": "ConfigMap", "name": source},
        "sourcePath": "$.data.text",
        "targetPath": "$.data.text",
    }
    return resource("ConfigMap", f"target{number}", rules(rule), data={"text": "tbd"})


def kubectl(*arguments: str) -> None:
    subprocess.run(["kubectl", "--namespace", "shop", *arguments], check=True, stdout=subprocess.DEVNULL)


def wait_for(log: IO[str], corrections: int) -> None:
    for _ in range(corrections):
        line = log.readline()
        if json.loads(line)["message"] not in ("created", "corrected"):
            raise SystemExit(f"remediate said: {line}")


def seconds_to_follow(source: str, text: str, log: IO[str], readers: int) -> float:
    """From before kubectl starts until the last reader has been corrected."""
    start = time.perf_counter()
    kubectl("patch", "configmap", source, "--patch", json.dumps({"data": {"text": text}}))
    wait_for(log, readers)
    return time.perf_counter() - start


def requests() -> int:
    return len(Path(os.environ["CLUSTER"], "audit.log").read_text().splitlines())


def wait_until_idle() -> None:
    """The Events of earlier corrections are sent in the background. A watcher that polls never gets idle."""
    for _ in range(30):
        before = requests()
        time.sleep(2)
        if requests() == before:
            return


def run(folder: Path, sources: list[str]) -> None:
    # Each run starts with its own text, so that every target needs a first correction.
    data = {"text": f"first-{sources[0]}"}
    write(folder / "sources.yaml", [resource("ConfigMap", name, data=data) for name in sorted(set(sources))])
    write(folder / "targets.yaml", [target(number, source) for number, source in enumerate(sources)])
    kubectl("create", "--filename", str(folder / "sources.yaml"))
    with (folder / "targets.yaml").open() as stdin:
        watcher = subprocess.Popen(
            ["krm-splice", "remediate", "--watch", "--create-missing"], stdin=stdin, stderr=subprocess.PIPE, text=True
        )
    try:
        assert watcher.stderr
        wait_for(watcher.stderr, TARGETS)
        wait_until_idle()
        before = requests()
        time.sleep(IDLE_SECONDS)
        idle, readers = requests() - before, sources.count(sources[0])
        times = [seconds_to_follow(sources[0], f"change{number}", watcher.stderr, readers) for number in range(5)]
        print(f"| {readers:,} | {1000 * statistics.median(times):,.0f} | {idle} |", flush=True)
    finally:
        watcher.terminate()
        watcher.wait()


def main() -> None:
    kubectl("create", "namespace", "shop")
    print(
        f"| Targets that read the changed source | Until all are corrected, ms | Requests in {IDLE_SECONDS} idle seconds |\n|--:|--:|--:|"
    )
    with tempfile.TemporaryDirectory() as folder:
        run(Path(folder), [f"own{number}" for number in range(TARGETS)])
        run(Path(folder), ["shared"] * TARGETS)


if __name__ == "__main__":
    main()
