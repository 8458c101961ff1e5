#!/usr/bin/env python3
"""Writes the tables of `src/schema` from the OpenAPI document of a Kubernetes API server.

usage: scripts/generate-schema.py OUTPUT_DIRECTORY

The server is the one that `tests/with-cluster` starts, with every API version and feature gate
enabled. `src/schema/builtin.rs` describes the format of the tables.
"""

import argparse
import json
import os
import subprocess
from pathlib import Path
from typing import Any

JsonObject = dict[str, Any]

WITH_CLUSTER = Path(__file__).resolve().parent.parent / "tests" / "with-cluster"
API_SERVER_FLAGS = (
    "--runtime-config=api/all=true --feature-gates=AllAlpha=true,AllBeta=true"
)

# kustomize still treats this kind as cluster-scoped, although Kubernetes 1.25 removed it.
REMOVED_KIND_ROWS = ["PodSecurityPolicy policy/v1beta1 Cluster any"]


def fetch_openapi_document() -> JsonObject:
    """Starts an API server, and returns its OpenAPI v2 document."""
    result = subprocess.run(
        [WITH_CLUSTER, "kubectl", "get", "--raw", "/openapi/v2"],
        env=os.environ | {"API_SERVER_FLAGS": API_SERVER_FLAGS},
        stdout=subprocess.PIPE,
        check=True,
    )
    document: JsonObject = json.loads(result.stdout)
    return document


def shorten_name(definition_name: str) -> str:
    """Converts `io.k8s.api.core.v1.Pod` to `core.v1.Pod`."""
    return ".".join(definition_name.split(".")[-3:])


def format_type(schema: JsonObject, definitions: JsonObject) -> str:
    """Returns the type expression for `schema`."""
    if "$ref" in schema:
        name = schema["$ref"].removeprefix("#/definitions/")
        if name.endswith(".resource.Quantity"):
            return "quantity"
        if "properties" in definitions[name]:
            return shorten_name(name)
        return format_type(definitions[name], definitions)
    if schema.get("format") in ("byte", "int-or-string"):
        return str(schema["format"])
    if schema.get("type") == "array":
        return "[]" + format_type(schema["items"], definitions)
    if schema.get("type") == "object":
        values = schema.get("additionalProperties")
        return "{}" + format_type(values, definitions) if values else "any"
    return str(schema.get("type", "any"))


def build_type_rows(definitions: JsonObject) -> list[str]:
    """Returns one row for each definition that has properties."""
    rows = {}
    for name, definition in definitions.items():
        properties = sorted(definition.get("properties", {}).items())
        if not properties:
            continue
        short_name = shorten_name(name)
        if short_name in rows:
            raise ValueError(f"two definitions have the short name {short_name}")
        fields = [
            f"{key}={format_type(schema, definitions)}" for key, schema in properties
        ]
        rows[short_name] = " ".join([short_name, *fields])
    return list(rows.values())


def build_kind_rows(document: JsonObject) -> list[str]:
    """Returns one row for each version of each kind that has an endpoint of its own."""
    scopes: dict[tuple[str, str, str], str] = {}
    for path, operations in document["paths"].items():
        # The path of a subresource continues after the name of its object.
        if "/{name}/" in path:
            continue
        for method in ("get", "post"):
            gvk = operations.get(method, {}).get("x-kubernetes-group-version-kind")
            if gvk is None:
                continue
            key = (gvk["group"], gvk["version"], gvk["kind"])
            if "/{namespace}/" in path:
                scopes[key] = "Namespaced"
            else:
                scopes.setdefault(key, "Cluster")

    rows = list(REMOVED_KIND_ROWS)
    for name, definition in document["definitions"].items():
        for gvk in definition.get("x-kubernetes-group-version-kind", []):
            scope = scopes.get((gvk["group"], gvk["version"], gvk["kind"]))
            if scope is not None:
                api_version = f"{gvk['group']}/{gvk['version']}".removeprefix("/")
                rows.append(f"{gvk['kind']} {api_version} {scope} {shorten_name(name)}")
    return rows


def write_table(path: Path, rows: list[str]) -> None:
    """Writes `rows` in the order that a binary search requires."""
    path.write_text("".join(f"{row}\n" for row in sorted(rows)), encoding="ascii")


def main() -> None:
    """Writes `kinds.txt` and `types.txt` into the directory that the command line names."""
    parser = argparse.ArgumentParser(description="Generates the tables of src/schema.")
    parser.add_argument("output_directory", type=Path)
    output_directory = parser.parse_args().output_directory

    document = fetch_openapi_document()
    write_table(output_directory / "kinds.txt", build_kind_rows(document))
    write_table(
        output_directory / "types.txt", build_type_rows(document["definitions"])
    )


if __name__ == "__main__":
    main()
