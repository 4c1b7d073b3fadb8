# Workers that each write their own share of one dataset to a bucket. The image is built from
# docker/python.Dockerfile.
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
apiVersion: batch/v1
kind: Job
metadata:
  name: tensorwell-bucket
spec:
  completionMode: Indexed
  # Keep this equal to WORKERS below.
  completions: 8
  parallelism: 8
  # A worker that is run again skips the shards that are there.
  backoffLimit: 16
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
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: worker
          image: registry.example/tensorwell-python:0.3.0
          command:
            - python
            - -c
            - |
              import os, sys, tensorwell as tw
              env = os.environ
              worker = env["JOB_COMPLETION_INDEX"], env["WORKERS"]
              sys.exit(not tw.write_dataset(env["PLAN"], env["URL"], worker=worker))
          env:
            - {name: PLAN, value: /plan/plan.json}
            - {name: URL, value: "s3://my-bucket/dataset"}
            - {name: WORKERS, value: "8"}
          # AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and AWS_ENDPOINT_URL outside AWS. With a
          # workload identity, set serviceAccountName instead.
          envFrom:
            - secretRef:
                name: tensorwell-bucket
          resources:
            requests:
              cpu: "1"
              memory: 768Mi
            limits:
              cpu: "2"
              memory: 768Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: plan
              mountPath: /plan
              readOnly: true
      volumes:
        - name: plan
          configMap:
            name: tensorwell-plan
