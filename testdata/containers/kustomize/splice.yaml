apiVersion: krm-splice.dev/v1alpha1
kind: Splice
metadata:
  name: files
  annotations:
    config.kubernetes.io/function: |
      container:
        image: localhost/krm-splice:test
        mounts: [{type: bind, src: ., dst: /layer}]
spec:
  localFilePaths: {site: site.yaml}
  substitutions:
  - {sourceFile: site, sourcePath: $.motd, targetRef: {kind: ConfigMap, name: app}, targetPath: $.data.motd}
