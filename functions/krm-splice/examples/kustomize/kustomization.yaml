resources: [resources.yaml]
namePrefix: prod-
transformers: [../../../transformer]
