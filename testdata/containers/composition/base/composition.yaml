apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Composition
transformers:
- {kind: ResourceAccumulator, paths: [app.yaml]}
- apiVersion: example.com/v1
  kind: AddTeam
  runtime:
    container:
      image: localhost/add-team:test
      # The mount is relative to this layer, and its comma must not start another option.
      mounts: [{type: bind, src: "data,ro", dst: /data}]
