apiVersion: krm-splice.dev/v1alpha1
kind: Splice
metadata:
  name: trust
spec:
  localFilePaths:
    roots: certs/*.pem
  substitutions:
    bundle:
      sourceFile: roots
      transform: value.values() | join
      targetRef: {kind: ConfigMap, name: trust}
      targetPath: $.data['ca.crt']
