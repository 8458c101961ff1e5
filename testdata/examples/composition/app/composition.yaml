apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Composition
transformers:
- apiVersion: builtin
  kind: ResourceAccumulator
  paths: [resources.yaml]
- apiVersion: krm-splice.dev/v1alpha1
  kind: Splice
  metadata: {name: rules}
  spec:
    localFilePaths:
      banner: banner.txt
      settings: settings.env
    substitutions:
      banner:
        sourceFile: banner
        transform: value | trim
        targetRef: {kind: ConfigMap, name: app}
        targetPath: $.data.banner
      host:
        sourceFile: settings
        sourcePath: $.HOST
        targetRef: {kind: ConfigMap, name: app}
        targetPath: $.data.host
