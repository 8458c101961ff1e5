apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
data:
  level: info
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: app
  annotations:
    krm-splice.dev/substitutions: |
      - sourceRef: {kind: ConfigMap, name: settings}
        sourcePath: $.data
        transform: value | tojson | sha256(12)
        targetPath: $.spec.template.metadata.annotations['checksum/settings']
        create: true
spec:
  selector:
    matchLabels: {app: app}
  template:
    metadata:
      labels: {app: app}
    spec:
      containers:
      - name: app
        image: app
        envFrom:
        - configMapRef: {name: settings}
