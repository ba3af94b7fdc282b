"""Running and timing programs, and the inputs that the benchmarks share."""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import certifi

from tests.support import spans

ROOT = spans.ROOT
TOOLS = ROOT / ".tools"
PEERS = str(TOOLS / "peers/bin/python")
LAYER = str(TOOLS / "layer/bin/python")
RUNTIME = str(TOOLS / "python3.13/bin/python")
COMMAND = str(Path(sys.executable).with_name("decision-eval"))
INVOKE = """
import json, os, sys, types
from decision_eval.handler import lambda_handler
context = types.SimpleNamespace(get_remaining_time_in_millis=lambda: 300_000)
assert "label" in lambda_handler(json.load(open(sys.argv[1])), context)
os._exit(0)  # Lambda does not pay for the interpreter's shutdown
"""
_WORDS = (ROOT / "LICENSE").read_text().split()


class Usage(NamedTuple):
    seconds: float
    cpu: float
    megabytes: float
    out: str


def measure(*command, env=None, cwd=None):
    """A whole process. Peak memory is read by a small parent, because a child starts with its parent's peak."""
    parent = (
        "import os,sys,time;t=time.perf_counter();"
        "p=os.posix_spawn(sys.argv[1],sys.argv[1:],os.environ);_,s,u=os.wait4(p,0);"
        "print(f'\\n{time.perf_counter()-t} {u.ru_utime+u.ru_stime} {u.ru_maxrss/1024}');"
        "sys.exit(s!=0)"
    )
    with tempfile.TemporaryFile("w+") as out:
        subprocess.run(
            [sys.executable, "-S", "-c", parent, *map(str, command)], env=env, cwd=cwd, stdout=out, check=True
        )
        out.seek(max(0, os.fstat(out.fileno()).st_size - 100_000))
        printed, _, figures = out.read().rstrip().rpartition("\n")
    return Usage(*map(float, figures.split()), printed.rstrip())


@contextmanager
def backend(delay=0.0, certificate=None):
    """The environment of a program that is to use the loopback server, for the model and for AWS."""
    command = [sys.executable, "-m", "benchmarks.server", str(delay), *filter(None, [certificate])]
    with subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        url = f"{'https' if certificate else 'http'}://127.0.0.1:{server.stdout.readline().strip()}"
        own = ("DECISION_EVAL_", "AWS_", "PYTHONUNBUFFERED", "PYTHONDONTWRITEBYTECODE")
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(own)}
        yield inherited | {
            **dict.fromkeys(("DECISION_EVAL_BASE_URL", "TYPESAFE_BASE_URL", "AWS_ENDPOINT_URL"), url),
            **dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "TYPESAFE_API_KEY"), "testing"),
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "DECISION_EVAL_BACKEND": "jev",
        }


@contextmanager
def as_deployed(folder):
    """The same over TLS, where clients load all the usual roots, with the key in a secret and records in DynamoDB."""
    import trustme  # `make quick` does not install it

    certificate, roots, authority = folder / "server.pem", folder / "roots.pem", trustme.CA()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(certificate)
    roots.write_bytes(Path(certifi.where()).read_bytes() + authority.cert_pem.bytes())
    with backend(certificate=certificate) as env:
        del env["TYPESAFE_API_KEY"]
        trust = dict.fromkeys(("SSL_CERT_FILE", "AWS_CA_BUNDLE"), str(roots))
        yield env | trust | {"DECISION_EVAL_SECRET_ARN": "jev", "DECISION_EVAL_STORE": "dynamodb://records"}


def deployed_paths(folder):
    """What Lambda has on its path: for us, the output of `sam build`; for the peer, the boto3 that comes with it."""
    tools = os.pathsep.join((str(TOOLS / "python3.13/bin"), os.environ["PATH"]))
    build = [TOOLS / "sam/bin/sam", "build", "EvaluatorFunction", "--build-dir", folder / "build"]
    subprocess.run(build, cwd=ROOT, env=os.environ | {"PATH": tools}, check=True, capture_output=True)
    install = [RUNTIME, "-m", "pip", "install", "--constraint", ROOT / "constraints.txt", "--target", folder / "boto3"]
    subprocess.run([*install, "boto3"], check=True, capture_output=True)
    ours = (folder / "build/EvaluatorFunction", folder / "build/DependenciesLayer/python")
    return {"PYTHONPATH": os.pathsep.join(map(str, ours))}, {"PYTHONPATH": str(folder / "boto3")}


def text(chance, words):
    start = chance.randrange(len(_WORDS))
    return " ".join(_WORDS[(start + n) % len(_WORDS)] for n in range(words))


def rows(count):
    chance = random.Random(count)
    return [
        {
            "id": f"row-{n}",
            "system": text(chance, 25),
            "user": text(chance, 15),
            "context": [text(chance, 120)],
            "answer": f"{text(chance, 40)} {n}",
        }
        for n in range(count)
    ]


def session(turns, name="s1", first=1, result_words=60):
    chance = random.Random(first)
    return [
        span
        for n in range(first, first + turns)
        for span in spans.turn(
            n,
            text(chance, 15),
            f"{text(chance, 40)} {n}",
            ("search", {"n": n}, text(chance, result_words)),
            session=name,
        )
    ]


def timed(work, repeats=1):
    """The least CPU time of several runs, in seconds."""
    best = float("inf")
    for _ in range(repeats):
        started = time.process_time()
        work()
        best = min(best, time.process_time() - started)
    return best


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def heading(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))


def save(path, value):
    path.write_text(json.dumps(value))
    return path
