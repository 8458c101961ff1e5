# A base that runs `krm-splice remediate --watch`. docs/cluster.md shows the overlay that adds the
# image, the input and the roles.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [service-account.yaml, deployment.yaml]
