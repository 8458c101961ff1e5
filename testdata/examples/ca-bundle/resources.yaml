apiVersion: v1
kind: ConfigMap
metadata:
  name: trust
data:
  ca.crt: tbd
