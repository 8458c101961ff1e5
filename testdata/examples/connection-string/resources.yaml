apiVersion: v1
kind: Service
metadata:
  name: db
spec:
  ports:
  - {name: sql, port: 5432}
---
apiVersion: v1
kind: Secret
metadata:
  name: db
data:
  password: cEBzcy93b3Jk # p@ss/word
---
apiVersion: v1
kind: Secret
metadata:
  name: app
  annotations:
    krm-splice.dev/substitutions: |
      - sourceRef: {kind: Secret, name: db}
        sourcePath: $.data.password
        transform: value | urlencode | replace("/", "%2F")
        token: ${password}
      - sourceRef: {kind: Service, name: db}
        sourcePath: $.metadata.name
        token: ${host}
      - sourceRef: {kind: Service, name: db}
        sourcePath: $.spec.ports[?(@.name=="sql")].port
        token: ${port}
stringData:
  dsn: postgres://shop:${password}@${host}:${port}/orders
