# Not run by this project's tests, which have no Argo CD.
#
# Mount it at /home/argocd/cmp-server/config/plugin.yaml in a sidecar of the repo server whose image has
# kustomize and krm-splice. An Application selects it with `spec.source.plugin.name: krm-splice`.
apiVersion: argoproj.io/v1alpha1
kind: ConfigManagementPlugin
metadata:
  name: krm-splice
spec:
  generate:
    # Without `--enable-exec`, a repository can run no program. The empty kubeconfig keeps a
    # Composition with `live` from using the sidecar's service account.
    command: [krm-splice, build, --kubeconfig, /dev/null, .]
