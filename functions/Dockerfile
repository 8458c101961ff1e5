# scripts/build-image assembles the context from a release archive.

FROM scratch AS base
COPY krm-splice /usr/local/bin/krm-splice
# Hosts pass `--user nobody`, which the engine looks up here.
COPY passwd /etc/passwd
ENV PATH=/usr/local/bin
USER 65534:65534
ENTRYPOINT ["krm-splice"]

# For the Argo CD sidecar and the remediator, which build kustomizations.
FROM base AS with-kustomize
COPY kustomize /usr/local/bin/kustomize
# /tmp with its mode, for the temporary files of `build`, and kustomize's program loader.
ADD root.tar /

# The KRM function. kustomize passes a container no arguments, so local files are read from /layer.
FROM base AS function
ENV KRM_SPLICE_ROOT=/layer
