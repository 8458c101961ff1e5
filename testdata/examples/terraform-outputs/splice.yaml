apiVersion: krm-splice.dev/v1alpha1
kind: Splice
metadata:
  name: infrastructure
spec:
  localFilePaths:
    terraform: outputs.json # terraform output -json
  substitutions:
    bucket:
      sourceFile: terraform
      sourcePath: $.bucket.value
      targetRef: {kind: ConfigMap, name: app}
      targetPath: $.data['app.toml']
      targetInnerPath: $.storage.bucket
    port:
      sourceFile: terraform
      sourcePath: $.db_port.value
      targetRef: {kind: ConfigMap, name: app}
      targetPath: $.data['app.toml']
      targetInnerPath: $.database.port
