apiVersion: v1
kind: ConfigMap
metadata:
  name: app
  annotations:
    krm-splice.dev/substitutions: |
      - {sourceRef: {kind: ConfigMap, name: app}, sourcePath: $.metadata.labels.team, targetPath: $.data.owner}
data:
  owner: tbd
