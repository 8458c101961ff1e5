resources: [resources.yaml, splice.yaml]
