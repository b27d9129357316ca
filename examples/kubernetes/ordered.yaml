# A workflow that runs one activation at a time, with a worker beside each replica.
# `make kind` builds the worker's image from clients/rust/examples/ordered_worker.rs.
apiVersion: inorder.dev/v1
kind: QueueSet
metadata:
  name: demo
spec:
  resources:
    requests: {cpu: 100m, memory: 256Mi}
  storage:
    size: 1Gi
  workflows:
    - name: ordered
      filter: {RunWorkflow: Ordered}
      lockDuration: 15s
      backoff: {initial: 500ms}
  podTemplate:
    spec:
      containers:
        - name: worker
          image: inorder-worker:dev
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
