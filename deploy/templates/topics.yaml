{{- if .Values.topics.create }}
# Not a hook: relays wait for their topics by themselves. A Job cannot be edited, so its name
# follows the values.
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "relay.name" . }}-topics-{{ list .Values .Chart.Version | toJson | sha256sum | trunc 8 }}
  labels: {{- include "relay.labels" . | nindent 4 }}
spec:
  backoffLimit: 10
  template:
    metadata:
      labels:
        {{- include "relay.labels" . | nindent 8 }}
        app.kubernetes.io/component: topics
        {{- with .Values.podLabels }}{{ include "relay.texts" . | nindent 8 }}{{ end }}
      annotations: {{- include "relay.texts" .Values.podAnnotations | nindent 8 }}
    spec:
      {{- include "relay.pod" (dict "root" . "secret" (.Values.topics.secretName | default .Values.secret.name)) | nindent 6 }}
      restartPolicy: Never
      containers:
        - name: topics
          {{- include "relay.container" (dict "root" . "settings" .Values.settings "files" (include "relay.kafkaFiles" . | fromJson) "resources" .Values.resources) | nindent 10 }}
          args: [topics, create{{ range .Values.topics.args }}, {{ include "relay.text" . }}{{ end }}]
{{- end }}
