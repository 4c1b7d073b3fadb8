# Replicas, and a name that resolves to all of them. Clients use `--server tensorwell:50051`.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tensorwell
  labels: &labels
    app.kubernetes.io/name: tensorwell
    app.kubernetes.io/component: server
spec:
  replicas: 2
  selector:
    matchLabels: *labels
  strategy:
    rollingUpdate:
      maxUnavailable: 0
  template:
    metadata:
      labels: *labels
    spec:
      automountServiceAccountToken: false
      # A Service called tensorwell would add TENSORWELL_* variables, which is where flags are read.
      enableServiceLinks: false
      # Longer than the delay below and the server's 10 s drain.
      terminationGracePeriodSeconds: 20
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: *labels
      containers:
        - name: server
          image: registry.example/tensorwell:0.3.0
          env:
            - name: TENSORWELL_METRICS_LISTEN
              value: 0.0.0.0:9464
            # New calls are still served while the Service's name forgets a pod that is stopping.
            - name: TENSORWELL_DRAIN_DELAY
              value: 5s
          ports:
            - name: grpc
              containerPort: 50051
            - name: metrics
              containerPort: 9464
          readinessProbe:
            grpc:
              port: 50051
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            grpc:
              port: 50051
            timeoutSeconds: 5
          # The pool sizes itself by the CPU limit. The memory limit covers the bound in
          # docs/reference/server.md for the default flags. The request covers the budget.
          resources:
            requests:
              cpu: "1"
              memory: 512Mi
            limits:
              cpu: "2"
              memory: 1536Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
---
apiVersion: v1
kind: Service
metadata:
  name: tensorwell
  labels: &server
    app.kubernetes.io/name: tensorwell
    app.kubernetes.io/component: server
spec:
  # Headless, so that a client sees each replica, and can stripe a tensor across them.
  clusterIP: None
  selector: *server
  ports:
    - name: grpc
      port: 50051
      appProtocol: grpc
    - name: metrics
      port: 9464
