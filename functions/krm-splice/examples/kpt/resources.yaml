apiVersion: v1
kind: Service
metadata:
  name: db
spec:
  ports:
  - port: 5432
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: app
data:
  database: tbd # apply-time-mutation: db:${/Service/db:$.spec.ports[0].port}
