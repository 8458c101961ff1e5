apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: serving
spec:
  secretName: serving
  dnsNames: ["${service}.${namespace}.svc"]
  issuerRef: {name: self-signed}
---
apiVersion: v1
kind: Service
metadata:
  name: webhook
spec:
  ports:
  - port: 443
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: validate
  annotations:
    cert-manager.io/inject-ca-from: ${namespace}/${certificate}
