{{- if .Values.priorityClass.create }}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ include "inorder.name" . }}
  annotations:
    # Replicas outlive the release, and a pod whose class is gone cannot be made.
    helm.sh/resource-policy: keep
  labels:
    {{- include "inorder.labels" . | nindent 4 }}
value: {{ int .Values.priorityClass.value }}
description: inorder's replicas and operator, which a node that is short of memory should evict last.
{{- end }}
