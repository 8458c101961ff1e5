apiVersion: apps/v1
kind: Deployment
metadata:
  name: krm-splice
  labels: {app.kubernetes.io/name: krm-splice}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: krm-splice}
  template:
    metadata:
      labels: {app.kubernetes.io/name: krm-splice}
    spec:
      serviceAccountName: krm-splice
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        runAsGroup: 65534
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: remediator
        # Build it with `scripts/build-image ARCHIVE IMAGE with-kustomize`, and set its name with `images`.
        image: krm-splice
        args:
        - remediate
        - --watch
        - --listen=0.0.0.0:8080
        - --lease=$(POD_NAMESPACE)/krm-splice
        - /input
        env:
        - name: POD_NAMESPACE
          valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
        ports:
        - {name: metrics, containerPort: 8080}
        livenessProbe:
          httpGet: {path: /healthz, port: metrics}
        readinessProbe:
          httpGet: {path: /readyz, port: metrics}
        resources:
          requests: {cpu: 10m, memory: 64Mi}
          limits: {memory: 512Mi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        volumeMounts:
        - {name: input, mountPath: /input, readOnly: true}
      volumes:
      - name: input
        configMap: {name: krm-splice-input}
