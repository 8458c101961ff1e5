apiVersion: krm-splice.dev/v1alpha1
kind: Splice
metadata:
  name: krm-splice
  annotations:
    config.kubernetes.io/function: |
      exec: {path: krm-splice}
