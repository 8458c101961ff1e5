"""The inputs of the benchmarks. Each function fills a folder, and takes a size and a seeded generator."""

import base64
import json
import random
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

Object = dict[str, Any]
Workload = Callable[[Path, int, random.Random], None]

SPLICE = {"apiVersion": "krm-splice.dev/v1alpha1", "kind": "Splice"}
LOCAL = {"config.kubernetes.io/local-config": "true"}
FILLED = "filled-"


def to_yaml(value: Any, indent: str = "") -> str:
    """Block style, as people write it."""
    if isinstance(value, dict) and value:
        return "".join(f"\n{indent}{key}:{to_yaml(child, indent + '  ')}" for key, child in value.items())
    if isinstance(value, list) and value:
        return "".join(f"\n{indent}- {to_yaml(item, indent + '  ').lstrip()}" for item in value)
    if isinstance(value, str) and "\n" in value:
        return " |" + "".join(f"\n{indent}{line}" for line in value.splitlines())
    return " " + (
        value
        if isinstance(value, str) and value.replace("-", "").isalnum() and value[0].isalpha() and value != "true"
        else json.dumps(value)
    )


def write(file: Path, objects: Iterable[Object]) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("---".join(to_yaml(each) + "\n" for each in objects).lstrip())


def resource(kind: str, name: str, annotations: Object | None = None, **content: Any) -> Object:
    metadata = {"name": name, "namespace": "shop"} | ({"annotations": annotations} if annotations else {})
    return {"apiVersion": "apps/v1" if kind == "Deployment" else "v1", "kind": kind, "metadata": metadata} | content


def rules(*entries: Object, key: str = "krm-splice.dev/substitutions") -> Object:
    return {key: to_yaml(list(entries)).lstrip() + "\n"}


def function(program: str) -> Object:
    return SPLICE | {
        "metadata": {"name": "run", "annotations": {"config.kubernetes.io/function": f"exec: {{path: {program}}}"}}
    }


def app(number: int, rng: random.Random, annotated: bool) -> list[Object]:
    """A Deployment that needs the port of its Service, whole and inside a string, and a ConfigMap that needs nothing."""
    name, container = f"app{number}", '$.spec.template.spec.containers[?(@.name=="app")]'
    source = {"sourceRef": {"kind": "Service", "name": name, "namespace": "shop"}, "sourcePath": "$.spec.ports[0].port"}
    wiring = rules(
        source | {"targetPath": f"{container}.ports[0].containerPort"},
        source | {"targetPath": f'{container}.env[?(@.name=="ADDRESS")].value', "token": "PORT"},
        key="config.kubernetes.io/apply-time-mutation",
    )
    env = [{"name": f"KEY{key}", "value": f"v{rng.getrandbits(32):x}"} for key in range(rng.randrange(1, 9))]
    pod = {
        "containers": [
            {
                "name": "app",
                "image": name,
                "ports": [{"containerPort": 1}],
                "env": env + [{"name": "ADDRESS", "value": f"{FILLED}at:PORT"}],
            }
        ]
    }
    settings = "".join(f"key{key} = {rng.getrandbits(64):x}\n" for key in range(rng.randrange(3, 25)))
    return [
        resource(
            "Deployment",
            name,
            wiring if annotated else None,
            spec={
                "selector": {"matchLabels": {"app": name}},
                "template": {"metadata": {"labels": {"app": name}}, "spec": pod},
            },
        ),
        resource("Service", name, spec={"selector": {"app": name}, "ports": [{"port": rng.randrange(1024, 65000)}]}),
        resource("ConfigMap", name, data={"settings.ini": settings}),
    ]


def replacement(name: str) -> Object:
    select, container = {"kind": "Deployment", "name": name}, "spec.template.spec.containers.[name=app]"
    return {
        "source": {"kind": "Service", "name": name, "fieldPath": "spec.ports.0.port"},
        "targets": [
            {"select": select, "fieldPaths": [f"{container}.ports.0.containerPort"]},
            {
                "select": select,
                "fieldPaths": [f"{container}.env.[name=ADDRESS].value"],
                "options": {"delimiter": ":", "index": 1},
            },
        ],
    }


def apps(folder: Path, size: int, rng: random.Random) -> None:
    """One job in every form that we and our peers take."""
    seed = rng.random()
    plain, annotated = (
        [each for number in range(size) for each in app(number, random.Random(seed + number), wired)]
        for wired in (False, True)
    )
    wrapped = {"apiVersion": "config.kubernetes.io/v1", "kind": "ResourceList", "items": annotated}
    write(folder / "input.yaml", [wrapped])
    (folder / "input.json").write_text(json.dumps(wrapped, indent=2))
    write(folder / "replacements/all.yaml", plain)
    write(
        folder / "replacements/kustomization.yaml",
        [{"resources": ["all.yaml"], "replacements": [replacement(f"app{number}") for number in range(size)]}],
    )
    for layer in ("krm-splice", "cat", "composition", "package"):
        write(folder / layer / "all.yaml", annotated)
    for program in ("krm-splice", "cat"):
        write(folder / program / "run.yaml", [function(program)])
        write(folder / program / "kustomization.yaml", [{"resources": ["all.yaml"], "transformers": ["run.yaml"]}])
    write(folder / "base/all.yaml", annotated)
    write(folder / "base/kustomization.yaml", [{"resources": ["all.yaml"]}])
    overlay = {
        "namePrefix": "prod-",
        "labels": [{"pairs": {"stage": "prod"}}],
        "configMapGenerator": [{"name": "release", "literals": ["track=stable"]}],
    }
    for base in ("base", "replacements"):
        write(folder / f"{base}-overlay/kustomization.yaml", [{"resources": [f"../{base}"]} | overlay])
    steps = [{"kind": "ResourceAccumulator", "paths": ["all.yaml"]}, SPLICE]
    write(
        folder / "composition/composition.yaml",
        [{"apiVersion": "kustomize.config.k8s.io/v1alpha1", "kind": "Composition", "transformers": steps}],
    )


def selectors(folder: Path, size: int, rng: random.Random) -> None:
    """A selector by name for each object, and one by kind for all."""
    named = [
        {
            "value": FILLED + str(rng.random()),
            "targetSelector": {"kind": "ConfigMap", "name": f"map{number}"},
            "targetPath": "$.data.own",
        }
        for number in range(size)
    ]
    shared = {"value": "shared", "targetSelector": {"kind": "ConfigMap"}, "token": "ALL"}
    maps = [resource("ConfigMap", f"map{number}", data={"own": "tbd", "all": "for ALL"}) for number in range(size)]
    write(
        folder / "input.yaml",
        [SPLICE | {"metadata": {"name": "wiring"}, "spec": {"substitutions": named + [shared]}}] + maps,
    )


def variables(folder: Path, size: int, rng: random.Random) -> None:
    """A variable for each object, from one ConfigMap, and one variable for all."""
    source = resource("ConfigMap", "source", data={f"KEY{number}": FILLED + str(rng.random()) for number in range(size)})
    settings = {"syntax": "shell", "from": [{"sourceRef": {"kind": "ConfigMap", "name": "source", "namespace": "shop"}}]}
    maps = [resource("ConfigMap", f"map{number}", data={"text": f"${{KEY{number}}} ${{KEY0}}"}) for number in range(size)]
    write(folder / "input.yaml", [SPLICE | {"metadata": {"name": "all"}, "spec": {"variables": settings}}, source] + maps)


def segments(folder: Path, size: int, rng: random.Random) -> None:
    """Each object selects its source by label, and writes one segment and one transform of `current`."""
    objects = []
    for number in range(size):
        source = resource("Service", f"service{number}", spec={"clusterIP": FILLED + str(rng.random())})
        source["metadata"]["labels"] = {"app": f"app{number}"}
        read = {"sourceSelector": {"kind": "Service", "labelSelector": f"app=app{number}"}, "sourcePath": "$.spec.clusterIP"}
        entries = rules(
            read | {"targetPath": "$.data.address", "delimiter": ":", "index": 0},
            read | {"targetPath": "$.data.hosts", "transform": "current ~ ',' ~ value"},
        )
        objects += [source, resource("ConfigMap", f"map{number}", entries, data={"address": "tbd:80", "hosts": "a"})]
    write(folder / "input.yaml", objects)


def renames(folder: Path, size: int, rng: random.Random) -> None:
    """A token in the name of each ConfigMap, to which a Pod refers, and in one of its keys."""
    rule = {"value": FILLED + str(rng.getrandbits(32)), "token": "STAGE", "targetSelector": {"kind": "ConfigMap"}}
    objects = [SPLICE | {"metadata": {"name": "all"}, "spec": {"substitutions": [rule]}}]
    for number in range(size):
        name = f"map{number}-STAGE"
        objects.append(resource("ConfigMap", name, data={"STAGE-key": "text"}))
        objects.append(resource("Pod", f"pod{number}", spec={"volumes": [{"name": "map", "configMap": {"name": name}}]}))
    write(folder / "input.yaml", objects)


def comments(folder: Path, size: int, rng: random.Random) -> None:
    """kpt's comment form in each object."""
    objects = [resource("ConfigMap", "source", data={"text": FILLED + str(rng.random())})]
    write(folder / "input.yaml", objects + [resource("ConfigMap", f"map{number}", data={"text": "tbd"}) for number in range(size)])
    comment = "tbd # apply-time-mutation: ${/namespaces/shop/ConfigMap/source:$.data.text}"
    (folder / "input.yaml").write_text((folder / "input.yaml").read_text().replace("tbd", comment))


def templates(folder: Path, size: int, rng: random.Random) -> None:
    """Annotated templates that all read one object."""
    objects = [resource("ConfigMap", "source", data={"text": FILLED + str(rng.random())})]
    for number in range(size):
        each = resource(
            "ConfigMap",
            f"map{number}",
            {"object.matrix.kluctl.io/source": "ref: {kind: ConfigMap, name: source}"},
            data={"text": f"{number} {{{{ matrix.source.data.text | trim }}}}"},
        )
        each["metadata"]["labels"] = {"kluctl.io/template": "true"}
        objects.append(each)
    write(folder / "input.yaml", objects)


def object_template(folder: Path, size: int, rng: random.Random) -> None:
    """One ObjectTemplate with a long matrix."""
    made = resource("ConfigMap", "map{{ matrix.row.id }}", data={"text": FILLED + "{{ matrix.row.text }}"})
    spec = {
        "matrix": [{"name": "row", "list": [{"id": number, "text": rng.random()} for number in range(size)]}],
        "templates": [{"object": made}],
    }
    write(
        folder / "input.yaml",
        [resource("ObjectTemplate", "maps", LOCAL, spec=spec) | {"apiVersion": "templates.kluctl.io/v1alpha1"}],
    )


def embedded(folder: Path, size: int, rng: random.Random) -> None:
    """An edit inside each file format, from one embedded text that has a key for each object."""
    files = {
        "a.yaml": "out: tbd\nother: 1\n",
        "a.json": '{"out": "tbd",\n"other": 1}\n',
        "a.toml": 'out = "tbd"\n',
        "a.env": "out=tbd\n",
        "a.properties": "out=tbd\n",
    }
    objects = [
        resource(
            "ConfigMap",
            "source",
            data={"all.env": "".join(f"key{number}={FILLED}{rng.random()}\n" for number in range(size))},
        )
    ]
    for number in range(size):
        key = rng.choice(list(files))
        source = {
            "sourceRef": {"kind": "ConfigMap", "name": "source"},
            "sourcePath": "$.data['all.env']",
            "sourceInnerPath": f"$.key{number}",
        }
        objects.append(
            resource(
                "ConfigMap",
                f"map{number}",
                rules(source | {"targetPath": f"$.data['{key}']", "targetInnerPath": "$.out"}),
                data={key: files[key]},
            )
        )
    write(folder / "input.yaml", objects)


def chain(folder: Path, size: int, rng: random.Random) -> None:
    """Each object reads the next one, in shuffled order."""
    objects = [resource("ConfigMap", f"map{size}", data={"text": FILLED})]
    for number in range(size):
        rule = {
            "sourceRef": {"kind": "ConfigMap", "name": f"map{number + 1}"},
            "sourcePath": "$.data.text",
            "targetPath": "$.data.text",
        }
        objects.append(resource("ConfigMap", f"map{number}", rules(rule), data={"text": "tbd"}))
    rng.shuffle(objects)
    write(folder / "input.yaml", objects)


def one_object(folder: Path, size: int, rng: random.Random) -> None:
    """A token in every key of one ConfigMap."""
    data = {f"key{number}": f"{rng.random()} TOKEN" for number in range(size)}
    write(folder / "input.yaml", [resource("ConfigMap", "map", rules({"value": FILLED, "token": "TOKEN"}), data=data)])


def many_tokens(folder: Path, size: int, rng: random.Random) -> None:
    """A rule for each of the tokens in one string."""
    entries = [{"value": FILLED + str(rng.random()), "token": f"$(T{number})"} for number in range(size)]
    text = "".join(f"key{number} = $(T{number})\n" for number in range(size))
    write(folder / "input.yaml", [resource("ConfigMap", "map", rules(*entries), data={"text": text})])


def many_token_fields(folder: Path, size: int, rng: random.Random) -> None:
    """A rule for each key of one ConfigMap, each with its own token."""
    entries = [{"value": FILLED + str(rng.random()), "token": f"$(T{number})"} for number in range(size)]
    data = {f"key{number}": f"at $(T{number})" for number in range(size)}
    write(folder / "input.yaml", [resource("ConfigMap", "map", rules(*entries), data=data)])


def filters(folder: Path, size: int, rng: random.Random) -> None:
    """Rules with equality filters on long lists: each reads one element, and writes or creates another."""
    path = '$.spec.template.spec.containers[0].env[?(@.name=="{}")].value'

    def deployment(name: str, annotations: Object | None, env: list[Object]) -> Object:
        return resource("Deployment", name, annotations, spec={"template": {"spec": {"containers": [{"env": env}]}}})

    entries = []
    for number in range(size):
        source = {"sourceRef": {"group": "apps", "kind": "Deployment", "name": "source"}, "sourcePath": path.format(f"KEY{number}")}
        entries.append(source | {"targetPath": path.format(f"KEY{number}")})
        entries.append({"sourcePath": path.format(f"KEY{number}"), "targetPath": path.format(f"NEW{number}"), "create": True})
    filled = [{"name": f"KEY{number}", "value": FILLED + str(rng.random())} for number in range(size)]
    empty = [{"name": f"KEY{number}", "value": "tbd"} for number in range(size)]
    write(folder / "input.yaml", [deployment("source", None, filled), deployment("app", rules(*entries), empty)])


def wildcard_skip(folder: Path, size: int, rng: random.Random) -> None:
    """A token in every key of two maps, one of which is skipped."""
    data = {f"key{number}": f"{rng.random()} TOKEN" for number in range(size)}
    annotations = rules({"value": FILLED, "token": "TOKEN"}) | {"krm-splice.dev/skip": "[$.skipped.*]"}
    write(folder / "input.yaml", [resource("Settings", "map", annotations, filled=data, skipped=data)])


def embedded_tokens(folder: Path, size: int, rng: random.Random) -> None:
    """A token in every key of a YAML text in one Secret."""
    rule = {"value": FILLED, "token": "TOKEN", "targetPath": "$.stringData['a.yaml']", "targetInnerPath": "$.*"}
    text = "".join(f"key{number}: {rng.random()} TOKEN\n" for number in range(size))
    write(folder / "input.yaml", [resource("Secret", "app", rules(rule), stringData={"a.yaml": text})])


def secret_chain(folder: Path, size: int, rng: random.Random) -> None:
    """Each Secret reads the previous one."""
    objects = [resource("Secret", "secret0", stringData={"text": FILLED + str(rng.random())})]
    for number in range(size):
        rule = {
            "sourceRef": {"kind": "Secret", "name": f"secret{number}"},
            "sourcePath": "$.stringData.text",
            "targetPath": "$.stringData.text",
        }
        objects.append(resource("Secret", f"secret{number + 1}", rules(rule), stringData={"text": "tbd"}))
    write(folder / "input.yaml", objects)


def encoded_source(folder: Path, size: int, rng: random.Random) -> None:
    """Each Secret reads one key of a base64-encoded .env text."""
    text = "".join(f"key{number}={FILLED}{rng.random()}\n" for number in range(size))
    objects = [resource("Secret", "source", data={"all.env": base64.b64encode(text.encode()).decode()})]
    for number in range(size):
        rule = {
            "sourceRef": {"kind": "Secret", "name": "source"},
            "sourcePath": "$.data['all.env']",
            "sourceInnerPath": f"$.key{number}",
            "targetPath": "$.stringData.text",
        }
        objects.append(resource("Secret", f"secret{number}", rules(rule), stringData={"text": "tbd"}))
    write(folder / "input.yaml", objects)


def checksums(folder: Path, size: int, rng: random.Random) -> None:
    """The checksum of one large ConfigMap: by templates, by transforms, and in the rows of an ObjectTemplate."""
    reference = {"kind": "ConfigMap", "name": "source"}
    template = "{{ matrix.source.data | to_json | sha256 }}"
    rule = {
        "sourceRef": reference,
        "sourcePath": "$.data",
        "transform": "value | to_json | sha256",
        "targetPath": "$.data.checksum",
    }
    objects = [resource("ConfigMap", "source", data={f"key{number}": str(rng.random()) for number in range(size)})]
    for number in range(size):
        matrix = {"object.matrix.kluctl.io/source": json.dumps({"ref": reference})}
        each = resource("ConfigMap", f"template{number}", matrix, data={"checksum": template})
        each["metadata"]["labels"] = {"kluctl.io/template": "true"}
        objects += [each, resource("ConfigMap", f"transform{number}", rules(rule), data={"checksum": "tbd"})]
    spec = {
        "matrix": [{"name": "source", "object": {"ref": reference}}, {"name": "row", "list": list(range(size))}],
        "templates": [{"object": resource("ConfigMap", "row{{ matrix.row }}", data={"checksum": template})}],
    }
    objects.append(resource("ObjectTemplate", "rows", LOCAL, spec=spec) | {"apiVersion": "templates.kluctl.io/v1alpha1"})
    write(folder / "input.yaml", objects)


def prefixed_copies(folder: Path, size: int, rng: random.Random) -> None:
    """Copies of one base under different name prefixes, as kustomize passes them, and one shared source."""

    def add_prefix(each: Object, prefix: str) -> Object:
        metadata = each["metadata"]
        history = {
            "previousKinds": each["kind"],
            "previousNames": metadata["name"],
            "previousNamespaces": "shop",
            "prefixes": prefix,
        }
        annotations = {f"internal.config.kubernetes.io/{key}": value for key, value in history.items()}
        metadata |= {"name": prefix + metadata["name"], "annotations": metadata.get("annotations", {}) | annotations}
        return each

    wiring = rules(
        *(
            {"sourceRef": {"kind": "Service", "name": name}, "sourcePath": "$.spec.host", "targetPath": f"$.data.{name}"}
            for name in ("db", "cache")
        )
    )
    objects = [add_prefix(resource("Service", "cache", spec={"host": FILLED}), "shared-")]
    for number in range(size):
        service = resource("Service", "db", spec={"host": FILLED + str(rng.random())})
        client = resource("ConfigMap", "app", wiring, data={"db": "tbd", "cache": "tbd"})
        objects += [add_prefix(each, f"tenant{number}-") for each in (service, client)]
    write(folder / "input.yaml", objects)


def diamonds(folder: Path, size: int, rng: random.Random) -> None:
    """Each layer includes the next one twice, through two overlays with different name prefixes."""
    for number in range(size):
        write(folder / f"layer{number}/kustomization.yaml", [{"resources": [f"../a{number}", f"../b{number}"]}])
        for side in "ab":
            overlay = {"resources": [f"../layer{number + 1}"], "namePrefix": side}
            write(folder / f"{side}{number}/kustomization.yaml", [overlay])
    write(folder / f"layer{size}/kustomization.yaml", [{"resources": ["map.yaml"]}])
    write(folder / f"layer{size}/map.yaml", [resource("ConfigMap", "map", data={"text": str(rng.random())})])


def component_diamonds(folder: Path, size: int, rng: random.Random) -> None:
    """Each Component applies the next one twice, through two others. The last patches the path of a Splice."""
    component = {"apiVersion": "kustomize.config.k8s.io/v1alpha1", "kind": "Component"}
    for number in range(size):
        sides = [f"{side}{number}" for side in "ab"]
        write(folder / f"layer{number}/kustomization.yaml", [component | {"components": [f"../{side}" for side in sides]}])
        for side in sides:
            write(folder / side / "kustomization.yaml", [component | {"components": [f"../layer{number + 1}"]}])
    patch = json.dumps([{"op": "replace", "path": "/spec/localFilePaths/text", "value": "text.txt"}])
    patches = [{"target": {"kind": "Splice"}, "patch": patch}]
    write(folder / f"layer{size}/kustomization.yaml", [component | {"patches": patches}])
    (folder / f"layer{size}/text.txt").write_text(str(rng.random()))
    write(folder / "top/splice.yaml", [SPLICE | {"metadata": {"name": "wiring"}, "spec": {"localFilePaths": {"text": "tbd"}}}])
    write(folder / "top/run.yaml", [function("krm-splice")])
    top = {"resources": ["splice.yaml"], "components": ["../layer0"], "transformers": ["run.yaml"]}
    write(folder / "top/kustomization.yaml", [top])


def copied_configs(folder: Path, size: int, rng: random.Random) -> None:
    """The diamonds with a Splice in the last layer. Each of its copies is a distinct object, so the build is refused."""
    diamonds(folder, size, rng)
    write(folder / f"layer{size}/map.yaml", [SPLICE | {"metadata": {"name": "wiring"}}])


def definitions(folder: Path, size: int, rng: random.Random) -> None:
    """Large CustomResourceDefinitions, each with one annotation to fill."""

    def schema(depth: int) -> Object:
        text = " ".join(f"word{rng.randrange(999)}" for _ in range(12))
        return {"description": text, "type": "object"} | (
            {"properties": {f"field{key}": schema(depth - 1) for key in range(4)}} if depth else {}
        )

    def spec() -> Object:
        return {"versions": [{"name": "v1", "schema": {"openAPIV3Schema": schema(5)}}]}

    rule = {"value": FILLED, "token": "TOKEN", "targetPath": "$.metadata.annotations['cert-manager.io/inject-ca-from']"}
    annotations = rules(rule) | {"cert-manager.io/inject-ca-from": "TOKEN"}
    write(
        folder / "input.yaml",
        [resource("CustomResourceDefinition", f"kind{number}", annotations, spec=spec()) for number in range(size)],
    )


def layers(folder: Path, size: int, rng: random.Random) -> None:
    """A tree of layers with ten files each. Each has a Splice that reads a file, and patches the path of a child's."""
    for number in range(size):
        layer, children = (
            folder / f"layer{number}",
            [child for child in range(3 * number + 1, 3 * number + 4) if child < size],
        )
        rule = {
            "sourceFile": "text",
            "targetRef": {"kind": "ConfigMap", "name": f"map{number}-0"},
            "targetPath": "$.data.text",
        }
        write(
            layer / "splice.yaml",
            [
                SPLICE
                | {
                    "metadata": {"name": f"wiring{number}", "annotations": LOCAL},
                    "spec": {"localFilePaths": {"text": "text.txt"}, "substitutions": [rule]},
                }
            ],
        )
        (layer / "text.txt").write_text(FILLED + layer.name)
        for index in range(7):
            write(
                layer / f"map{index}.yaml",
                [resource("ConfigMap", f"map{number}-{index}", data={"text": str(rng.random())})],
            )
        patch = json.dumps([{"op": "replace", "path": "/spec/localFilePaths/text", "value": "text.txt"}])
        patches = [{"target": {"kind": "Splice", "name": f"wiring{child}"}, "patch": patch} for child in children[:1]]
        files = ["splice.yaml"] + [f"map{index}.yaml" for index in range(7)]
        write(
            layer / "kustomization.yaml",
            [{"resources": files + [f"../layer{child}" for child in children], "patches": patches}],
        )
    write(folder / "top/run.yaml", [function("krm-splice")])
    write(folder / "top/kustomization.yaml", [{"resources": ["../layer0"], "transformers": ["run.yaml"]}])
