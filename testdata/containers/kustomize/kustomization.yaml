resources: [app.yaml]
transformers: [splice.yaml]
