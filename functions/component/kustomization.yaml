# A Component runs before the patches and renames of the layer that lists it, so list it in a layer that has none.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
transformers: [../transformer]
