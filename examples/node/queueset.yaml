apiVersion: inorder.dev/v1
kind: QueueSet
metadata:
  name: node-example
spec:
  queues:
    - name: naps
      order: PerKey
      lockDuration: 3s
      timeout: 1m
      maxAttempts: 3
      backoff: {initial: 100ms}
      onExhausted: DeadLetter
