# List this folder under `transformers` of the outermost overlay.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [splice.yaml]
