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
  - operations: {{ .operations | default (list "CREATE") | toJson }}
    apiGroups: [{{ .group | default "" | quote }}]
    apiVersions: [v1]
    resources: [{{ .resource | default "pods" }}]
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
  annotations:
    # AKS would otherwise edit the namespace selectors, and an upgrade would conflict with it.
    admissions.enforcer/disabled: "true"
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
  - name: template.inorder.dev
    # The operator reports a bad template in status too.
    failurePolicy: Ignore
    timeoutSeconds: 5
    {{- include "inorder.webhook" (dict "root" . "path" "/template" "group" "inorder.dev" "resource" "queuesets" "operations" (list "CREATE" "UPDATE")) | nindent 4 }}
