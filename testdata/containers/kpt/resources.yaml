apiVersion: v1
kind: Service
metadata:
  name: db
spec:
  ports:
  - port: 5432
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: app
  annotations:
    krm-splice.dev/substitutions: |
      - {sourceRef: {kind: Service, name: db}, sourcePath: $.metadata.name, token: "${host}"}
      - {sourceRef: {kind: Service, name: db}, sourcePath: "$.spec.ports[0].port", token: "${port}"}
data:
  url: postgres://${host}:${port}/shop # comments stay
