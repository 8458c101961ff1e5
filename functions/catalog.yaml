# The function's entry for a Catalog (KEP-2906). Whoever publishes the image adds its registry and its `sha256`.
apiVersion: config.kubernetes.io/v1alpha1
kind: Catalog
metadata:
  name: krm-splice
spec:
  krmFunctions:
  - group: krm-splice.dev
    names: {kind: Splice}
    description: Copies values into resources from other resources and from local files.
    publisher: krm-splice
    tags: [mutator]
    versions:
    - name: v1alpha1
      idempotent: true
      license: Apache 2.0
      usage: krm-splice/README.md
      examples: [krm-splice/examples/kpt, krm-splice/examples/kustomize]
      runtime:
        container: {image: krm-splice}
      schema:
        # Only the path fields. `krm-splice schema` prints the whole schema.
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                localFilePaths:
                  items: {type: string, format: local-file-path}
                  additionalProperties: {type: string, format: local-file-path}
