# Workers that each write their own share of one dataset. They need no server.
apiVersion: v1
kind: ConfigMap
metadata:
  name: tensorwell-plan
data:
  plan.json: |
    {
      "seed": "42",
      "tensors": {
        "images": "uint8[100000,224,224,3]",
        "labels": "int64[100000] uniform(0,1000)"
      }
    }
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: tensorwell-dataset
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 20Gi
---
apiVersion: batch/v1
kind: Job
metadata:
  name: tensorwell-dataset
spec:
  completionMode: Indexed
  # Keep this equal to the N of `--worker I/N` below.
  completions: 8
  parallelism: 8
  # A worker that is run again skips the shards that are there.
  backoffLimit: 16
  # Status 2 is a bad plan, which no retry will mend.
  podFailurePolicy:
    rules:
      - action: FailJob
        onExitCodes:
          operator: In
          values: [2]
  template:
    metadata:
      labels:
        app.kubernetes.io/name: tensorwell
        app.kubernetes.io/component: dataset-worker
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        # Most ReadWriteMany volumes ignore fsGroup. If a worker's log says that /data belongs to
        # another user, add that user's runAsUser and runAsGroup here, or, if it is root, chown the
        # volume once: see docs/guide/datasets.md.
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: worker
          image: registry.example/tensorwell:0.3.0
          command: [tensorwell, dataset, write, /plan/plan.json, /data/dataset]
          args: [--worker, $(JOB_COMPLETION_INDEX)/8]
          resources:
            requests:
              cpu: "1"
              memory: 256Mi
            limits:
              cpu: "2"
              memory: 256Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: plan
              mountPath: /plan
              readOnly: true
            - name: dataset
              mountPath: /data
      volumes:
        - name: plan
          configMap:
            name: tensorwell-plan
        - name: dataset
          persistentVolumeClaim:
            claimName: tensorwell-dataset
