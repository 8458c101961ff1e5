#!/usr/bin/env python3
"""Times the krm-splice on PATH against another command, in alternating runs, and prints a Markdown table.

usage: compare.py [--seed SEED] [WORD...]     only the races whose name has one of the words
"""

import argparse
import os
import random
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import workloads
from workloads import Workload

KUSTOMIZE = "kustomize build --enable-alpha-plugins --enable-exec"


@dataclass(frozen=True)
class Job:
    command: str
    workload: Workload
    size: int
    stdin: str = "input.yaml"
    is_refused: bool = False


@dataclass(frozen=True)
class Race:
    name: str
    ours: Job
    other: Job
    runs: int = 5


def versus(
    name: str, ours: str, other: str, workload: Workload, size: int, runs: int = 5, stdin: str = "input.yaml"
) -> Race:
    return Race(name, Job(ours, workload, size, stdin), Job(other, workload, size, stdin), runs)


def growth(name: str, workload: Workload, command: str = "krm-splice") -> Race:
    return Race(f"{name}: 10,000 against 1,000", Job(command, workload, 10_000), Job(command, workload, 1_000))


RACES = [
    versus("5,000 apps against `yq .`", "krm-splice", "yq .", workloads.apps, 5000, 3),
    versus(
        "The same as JSON, against `yq -p json .`",
        "krm-splice",
        "yq -p json -o json .",
        workloads.apps,
        5000,
        3,
        "input.json",
    ),
    versus("30 large CRDs against `yq .`", "krm-splice", "yq .", workloads.definitions, 30, 3),
    versus("10 apps against `cat`", "krm-splice", "cat", workloads.apps, 10, 101),
    versus(
        "`build` of 300 apps against replacements",
        "krm-splice build composition",
        "kustomize build replacements",
        workloads.apps,
        300,
    ),
    versus(
        "`build` of 1,000 apps under an overlay, against replacements",
        "krm-splice build base-overlay",
        "kustomize build replacements-overlay",
        workloads.apps,
        1000,
        3,
    ),
    versus(
        "`build` of 100 apps under an overlay, against kustomize without rules",
        "krm-splice build base-overlay",
        "kustomize build base-overlay",
        workloads.apps,
        100,
    ),
    versus(
        "`migrate` of 100 apps, against one build",
        "krm-splice migrate --dry-run replacements",
        "kustomize build replacements",
        workloads.apps,
        100,
    ),
    versus(
        "100 apps in kpt, against `cat` there",
        "kpt fn eval package --exec krm-splice -o stdout",
        "kpt fn eval package --exec cat -o stdout",
        workloads.apps,
        100,
        9,
    ),
    versus(
        "100 apps in kustomize, against `cat` there",
        f"{KUSTOMIZE} krm-splice",
        f"{KUSTOMIZE} cat",
        workloads.apps,
        100,
        9,
    ),
    versus(
        "100 apps in kustomize, against replacements",
        f"{KUSTOMIZE} krm-splice",
        "kustomize build replacements",
        workloads.apps,
        100,
    ),
    versus(
        "`files` on 200 layers and 2,000 files, against `kustomize build`",
        "krm-splice files top",
        "kustomize build layer0",
        workloads.layers,
        200,
        3,
        os.devnull,
    ),
    versus(
        "`localize` on that tree, against `kustomize localize`",
        "krm-splice localize top copy --scope .",
        "kustomize localize layer0 copy --scope . --no-verify",
        workloads.layers,
        200,
        3,
        os.devnull,
    ),
    versus(
        "`check` of 5,000 apps against the function",
        "krm-splice check",
        "krm-splice",
        workloads.apps,
        5000,
        stdin="rendered.yaml",
    ),
    versus(
        "`unrender` of 5,000 apps against the function",
        "krm-splice unrender",
        "krm-splice",
        workloads.apps,
        5000,
        stdin="rendered.yaml",
    ),
    versus("`explain` of 5,000 apps against the function", "krm-splice explain", "krm-splice", workloads.apps, 5000),
    Race(
        "A second run on 5,000 apps against the first",
        Job("krm-splice", workloads.apps, 5000, "rendered.yaml"),
        Job("krm-splice", workloads.apps, 5000),
    ),
    growth("Apps", workloads.apps),
    growth("Selectors", workloads.selectors),
    growth("Variables", workloads.variables),
    growth("Source selectors, `delimiter` and `current`", workloads.segments),
    growth("Tokens in names and keys", workloads.renames),
    growth("Comments", workloads.comments),
    growth("Annotated templates", workloads.templates),
    growth("Rows of an ObjectTemplate", workloads.object_template),
    growth("Embedded edits", workloads.embedded),
    growth("A chain", workloads.chain),
    growth("Tokens in one object", workloads.one_object),
    growth("Different tokens in one string", workloads.many_tokens),
    growth("Different tokens in one object", workloads.many_token_fields),
    growth("Tokens in a Secret's document", workloads.embedded_tokens),
    growth("Equality filters on one list", workloads.filters),
    growth("A wildcard skip", workloads.wildcard_skip),
    growth("A chain of Secrets", workloads.secret_chain),
    growth("Readers of one encoded source", workloads.encoded_source),
    growth("Checksums of one source", workloads.checksums),
    growth("Prefixed copies of a base", workloads.prefixed_copies),
    Race(
        "`files` on diamonds of layers: 200 against 20",
        Job("krm-splice files layer0", workloads.diamonds, 200, os.devnull),
        Job("krm-splice files layer0", workloads.diamonds, 20, os.devnull),
    ),
    Race(
        "`files` on diamonds of Components: 200 against 20",
        Job("krm-splice files top", workloads.component_diamonds, 200, os.devnull),
        Job("krm-splice files top", workloads.component_diamonds, 20, os.devnull),
    ),
    Race(
        "`files` refuses diamonds of a prefixed Splice: 200 against 20",
        Job("krm-splice files layer0", workloads.copied_configs, 200, os.devnull, is_refused=True),
        Job("krm-splice files layer0", workloads.copied_configs, 20, os.devnull, is_refused=True),
    ),
]


def prepare(job: Job, scratch: Path, seed: str) -> Path:
    folder = scratch / f"{job.workload.__name__}-{job.size}"
    if not folder.exists():
        # In a child, since a child's peak memory starts at its parent's.
        if os.fork() == 0:
            job.workload(folder, job.size, random.Random(seed))
            os._exit(0)
        os.wait()
    if job.stdin == "rendered.yaml":
        subprocess.run("krm-splice < input.yaml > rendered.yaml", shell=True, cwd=folder, check=True)
    return folder


def measure(job: Job, folder: Path) -> tuple[float, int]:
    """The seconds and peak bytes of one run."""
    with (folder / job.stdin).open() as stdin, tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        start = time.perf_counter()
        child = subprocess.Popen(job.command.split(), cwd=folder, stdin=stdin, stdout=stdout, stderr=stderr)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
        stderr.seek(0)
        messages = stderr.read().decode()
    if bool(status) != job.is_refused or ("limit" in messages) != job.is_refused or "no substitutions" in messages:
        raise SystemExit(f"`{job.command}` did not do the job:\n{messages}")
    subprocess.run(["rm", "-rf", folder / "copy"], check=True)
    return seconds, usage.ru_maxrss * 1024


def row(race: Race, scratch: Path, seed: str) -> str:
    jobs = [(job, prepare(job, scratch, seed)) for job in (race.ours, race.other)]
    pairs = [[measure(*job) for job in jobs] for _ in range(race.runs)]
    ours, other = (1000 * statistics.median(pair[side][0] for pair in pairs) for side in (0, 1))
    ratio = statistics.median(pair[0][0] / pair[1][0] for pair in pairs)
    size = (jobs[0][1] / race.ours.stdin).stat().st_size
    memory = f"{max(pair[0][1] for pair in pairs) / size:.1f}" if size > 5_000_000 else ""
    return f"| {race.name} | {ours:,.1f} | {other:,.1f} | {f'1/{1 / ratio:.0f}' if ratio < 0.2 else f'{ratio:.2f}'} | {memory} |"


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--seed", default="1")
    parser.add_argument("words", nargs="*")
    arguments = parser.parse_args()
    print("| Race | Ours, ms | Other, ms | Ratio | Peak memory, in input sizes |\n|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        for race in RACES:
            if not arguments.words or any(word in race.name for word in arguments.words):
                print(row(race, Path(scratch), arguments.seed), flush=True)


if __name__ == "__main__":
    main()
