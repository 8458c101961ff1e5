apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Composition
transformersFrom: [{path: ../base}]
transformers:
- {apiVersion: krm-splice.dev/v1alpha1, kind: Splice}
