{{- if not (or .Values.settings.KAFKA_BOOTSTRAP_SERVERS .Values.secret.files.KAFKA_CONFIG) }}
{{- fail "Kafka is not set: set settings.KAFKA_BOOTSTRAP_SERVERS, or secret.files.KAFKA_CONFIG" }}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "relay.name" . }}
  labels: {{- include "relay.labels" . | nindent 4 }}
  annotations: {{- include "relay.texts" .Values.serviceAccount.annotations | nindent 4 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "relay.name" . }}
  labels: {{- include "relay.labels" . | nindent 4 }}
spec:
  {{- if not .Values.keda.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  # A new relay that holds is never ready, so a bad change stops before an old relay does.
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  minReadySeconds: 10
  selector:
    matchLabels: {{- include "relay.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "relay.selector" . | nindent 8 }}
        {{- with .Values.podLabels }}{{ include "relay.texts" . | nindent 8 }}{{ end }}
      annotations: {{- include "relay.texts" .Values.podAnnotations | nindent 8 }}
    spec:
      {{- include "relay.pod" (dict "root" . "secret" .Values.secret.name "policy" (and .Values.policy (include "relay.name" .))) | nindent 6 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "relay.selector" . | nindent 14 }}
      containers:
        - name: relay
          {{- include "relay.container" (dict "root" . "settings" .Values.settings "files" .Values.secret.files "resources" .Values.resources "policy" (and .Values.policy "POLICY_FILE")) | nindent 10 }}
          args: [run, --metrics-port, {{ .Values.metricsPort | quote }}]
          ports:
            - {name: metrics, containerPort: {{ .Values.metricsPort }}}
          # /healthz passes while a relay holds, since a restart would not mend its set-up.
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
  name: {{ include "relay.name" . }}
  labels: {{- include "relay.selector" . | nindent 4 }}
spec:
  clusterIP: None
  # A relay that is not ready is the one whose metrics matter most.
  publishNotReadyAddresses: true
  selector: {{- include "relay.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: {{ .Values.metricsPort }}, targetPort: metrics}
{{- if .Values.policy }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "relay.name" . }}
  labels: {{- include "relay.labels" . | nindent 4 }}
data:
  policy.toml: {{ .Values.policy | quote }}
{{- end }}
{{- if .Values.disruptionBudget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "relay.name" . }}
  labels: {{- include "relay.labels" . | nindent 4 }}
spec:
  maxUnavailable: {{ .Values.disruptionBudget.maxUnavailable }}
  # Or relays that hold would keep a node from being drained.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "relay.selector" . | nindent 6 }}
{{- end }}
