apiVersion: v1
kind: ConfigMap
metadata:
  name: app
data:
  banner: tbd
  host: tbd
