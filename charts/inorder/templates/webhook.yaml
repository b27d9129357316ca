{{- define "inorder.webhook" -}}
admissionReviewVersions: [v1]
sideEffects: None
clientConfig:
  service:
    name: {{ include "inorder.name" .root }}-webhook
    namespace: {{ .root.Release.Namespace | quote }}
    path: {{ .path }}
    port: 443
rules:
  - operations: [CREATE]
    apiGroups: [""]
    apiVersions: [v1]
    resources: [pods]
    scope: Namespaced
{{- with .root.Values.watchNamespaces }}
namespaceSelector:
  matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: In
      values: {{ toJson . }}
{{- end }}
{{- end -}}

{{- $name := include "inorder.name" . -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-webhook
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "inorder.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "inorder.selector" . | nindent 4 }}
  ports:
    - {name: webhook, port: 443, targetPort: webhook, protocol: TCP}
---
# The operator makes the certificate and fills in caBundle, so every rendering is the same.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ $name }}
  labels:
    {{- include "inorder.labels" . | nindent 4 }}
webhooks:
  - name: inject.inorder.dev
    # A worker without its proxy would run and never get a message.
    failurePolicy: Fail
    reinvocationPolicy: IfNeeded
    objectSelector:
      matchExpressions:
        - {key: inorder.dev/inject, operator: Exists}
    {{- include "inorder.webhook" (dict "root" . "path" "/inject") | nindent 4 }}
  - name: volume.inorder.dev
    # Replicas must start while the operator is down.
    failurePolicy: Ignore
    timeoutSeconds: 3
    objectSelector:
      matchExpressions:
        - {key: inorder.dev/queueset, operator: Exists}
        - {key: app.kubernetes.io/component, operator: In, values: [replica]}
    {{- include "inorder.webhook" (dict "root" . "path" "/volume") | nindent 4 }}
