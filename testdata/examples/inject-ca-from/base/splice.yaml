apiVersion: krm-splice.dev/v1alpha1
kind: Splice
metadata:
  name: certificates
  annotations:
    config.kubernetes.io/local-config: "true"
spec:
  substitutions:
    namespace:
      sourceRef: {kind: Service, name: webhook}
      sourcePath: $.metadata.namespace
      targetSelector: {kind: Certificate|ValidatingWebhookConfiguration}
      token: ${namespace}
    service:
      sourceRef: {kind: Service, name: webhook}
      sourcePath: $.metadata.name
      targetSelector: {kind: Certificate}
      token: ${service}
    certificate:
      sourceRef: {group: cert-manager.io, kind: Certificate, name: serving}
      sourcePath: $.metadata.name
      targetSelector: {kind: ValidatingWebhookConfiguration}
      token: ${certificate}
