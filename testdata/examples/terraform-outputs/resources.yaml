apiVersion: v1
kind: ConfigMap
metadata:
  name: app
data:
  app.toml: |
    [storage]
    bucket = "tbd" # made by Terraform

    [database]
    port = 0
