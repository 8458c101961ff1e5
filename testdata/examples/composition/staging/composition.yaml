apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Composition
transformersFrom:
- path: ../app
transformerOverrides:
- apiVersion: krm-splice.dev/v1alpha1
  kind: Splice
  metadata: {name: rules}
  spec:
    localFilePaths:
      settings: settings.env
