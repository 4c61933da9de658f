{{- if .Values.gateway.enabled }}
{{- $gateway := .Values.gateway }}
{{- $name := printf "%s-gateway" (include "relay.name" .) }}
{{- $settings := include "relay.overlay" (list .Values.settings $gateway.settings) | fromJson }}
{{- $files := include "relay.overlay" (list (include "relay.kafkaFiles" . | fromJson) $gateway.secret.files) | fromJson }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  labels: {{- include "relay.labels" . | nindent 4 }}
  annotations: {{- include "relay.texts" $gateway.serviceAccount.annotations | nindent 4 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {{- include "relay.labels" . | nindent 4 }}
spec:
  replicas: {{ $gateway.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- include "gateway.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "gateway.selector" . | nindent 8 }}
        {{- with .Values.podLabels }}{{ include "relay.texts" . | nindent 8 }}{{ end }}
      annotations:
        # A gateway reads its policy once, so an edit must replace the pods.
        checksum/policy: {{ sha256sum $gateway.policy | quote }}
        {{- with .Values.podAnnotations }}{{ include "relay.texts" . | nindent 8 }}{{ end }}
    spec:
      {{- include "relay.pod" (dict "root" . "account" $name "secret" $gateway.secret.name "policy" (and $gateway.policy $name) "tls" $gateway.tlsSecretName) | nindent 6 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "gateway.selector" . | nindent 14 }}
      containers:
        - name: gateway
          {{- include "relay.container" (dict "root" . "settings" $settings "files" $files "resources" $gateway.resources "policy" (and $gateway.policy "HOST_POLICY_FILE") "tls" $gateway.tlsSecretName) | nindent 10 }}
          args:
            - gateway
            - --host={{ $gateway.host }}
            - --port={{ $gateway.port }}
            - --metrics-port={{ .Values.metricsPort }}
            {{- if $gateway.tlsSecretName }}
            - --tls-cert=/etc/convalesce/tls/tls.crt
            - --tls-key=/etc/convalesce/tls/tls.key
            {{- end }}
          ports:
            - {name: results, containerPort: {{ $gateway.port }}}
            - {name: metrics, containerPort: {{ .Values.metricsPort }}}
          # Kubernetes goes on sending connections for a moment after it decides to end a pod.
          lifecycle:
            preStop:
              exec: {command: [sleep, "5"]}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 15
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "gateway.selector" . | nindent 4 }}
  annotations: {{- include "relay.texts" $gateway.service.annotations | nindent 4 }}
spec:
  type: {{ $gateway.service.type }}
  selector: {{- include "gateway.selector" . | nindent 4 }}
  ports:
    - {name: {{ ternary "http" "https" (empty $gateway.tlsSecretName) }}, port: {{ $gateway.port }}, targetPort: results}
---
# Apart from the other, so that a load balancer never exposes it, and unready pods are scraped.
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-metrics
  labels: {{- include "gateway.selector" . | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "gateway.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: {{ .Values.metricsPort }}, targetPort: metrics}
{{- if $gateway.policy }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  labels: {{- include "relay.labels" . | nindent 4 }}
data:
  policy.toml: {{ $gateway.policy | quote }}
{{- end }}
{{- if .Values.disruptionBudget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  labels: {{- include "relay.labels" . | nindent 4 }}
spec:
  maxUnavailable: {{ .Values.disruptionBudget.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "gateway.selector" . | nindent 6 }}
{{- end }}
{{- end }}
