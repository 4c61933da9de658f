{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "relay.name" . }}
  labels:
    {{- include "relay.labels" . | nindent 4 }}
    {{- with .Values.serviceMonitor.labels }}{{ include "relay.texts" . | nindent 4 }}{{ end }}
spec:
  # The relays' Service, and the gateways' one with a port of this name.
  selector:
    matchLabels: {{- include "relay.labels" . | nindent 6 }}
  endpoints:
    - {port: metrics, interval: {{ .Values.serviceMonitor.interval }}}
{{- end }}
{{- if .Values.alerts.enabled }}
{{- /* The operator names a job after its Service. Each release alerts on its own relays. */}}
{{- $ours := printf "job=%q,namespace=%q" (include "relay.name" .) .Release.Namespace }}
{{- $gateways := printf "job=\"%s-gateway-metrics\",namespace=%q" (include "relay.name" .) .Release.Namespace }}
{{- $file := .Files.Get "alerts.yml" | replace `job="convalesce-relay"` $ours | replace `job="convalesce-gateway"` $gateways | fromYaml }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "relay.name" . }}
  labels:
    {{- include "relay.labels" . | nindent 4 }}
    {{- with .Values.alerts.labels }}{{ include "relay.texts" . | nindent 4 }}{{ end }}
spec:
  groups:
    {{- range $file.groups }}
    {{- if or $.Values.gateway.enabled (ne .name "convalesce-gateway") }}
    {{- list . | toYaml | nindent 4 }}
    {{- end }}
    {{- end }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "relay.name" . }}-dashboard
  labels:
    {{- include "relay.labels" . | nindent 4 }}
    {{- with .Values.dashboard.labels }}{{ include "relay.texts" . | nindent 4 }}{{ end }}
data:
  convalesce-relay.json: {{ .Files.Get "dashboard.json" | quote }}
{{- end }}
