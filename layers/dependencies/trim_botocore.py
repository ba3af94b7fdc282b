"""Cut botocore's data down to what the functions use, since a cold start parses all of it: BOTOCORE_FOLDER"""

import gzip
import json
import shutil
import sys
from pathlib import Path

SERVICES = {"bedrock-agentcore", "bedrock-agentcore-control", "dynamodb", "logs", "s3", "secretsmanager", "sqs", "sts"}


def without_prose(value):
    """botocore expects some of the keys to be there, so they are emptied and not removed."""
    if not isinstance(value, dict):
        return value
    if isinstance(value.get("documentation"), str):
        value = value | {"documentation": ""}
    return {key: without_prose(inner) for key, inner in value.items()}


def is_kept(service, operation):
    """Most of DynamoDB's model is about managing tables, which no function may do."""
    return service != "dynamodb" or "Item" in operation or operation in ("Query", "Scan", "DescribeEndpoints")


def shapes_named_in(value):
    if isinstance(value, dict) and isinstance(value.get("shape"), str):
        yield value["shape"]
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from shapes_named_in(inner)


def with_kept_operations(service, model):
    operations = {name: each for name, each in model["operations"].items() if is_kept(service, name)}
    shapes = {}
    waiting = list(shapes_named_in(operations))
    while waiting:
        name = waiting.pop()
        if name not in shapes:
            shapes[name] = model["shapes"][name]
            waiting += shapes_named_in(shapes[name])
    return model | {"operations": operations, "shapes": shapes}


def trim(data):
    for folder in data.iterdir():
        if folder.is_dir() and folder.name not in SERVICES:
            shutil.rmtree(folder)
    prefixes = set()
    for packed in data.glob("*/*/service-2.json.gz"):
        model = without_prose(json.loads(gzip.decompress(packed.read_bytes())))
        model = with_kept_operations(packed.parent.parent.name, model)
        prefixes.add(model["metadata"]["endpointPrefix"])
        packed.with_suffix("").write_text(json.dumps(model, separators=(",", ":")))
        packed.unlink()
    endpoints = json.loads((data / "endpoints.json").read_bytes())
    for partition in endpoints["partitions"]:
        partition["services"] = {name: each for name, each in partition["services"].items() if name in prefixes}
    (data / "endpoints.json").write_text(json.dumps(endpoints, separators=(",", ":")))


if __name__ == "__main__":
    trim(Path(sys.argv[1]) / "data")
