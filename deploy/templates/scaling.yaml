{{- if .Values.keda.enabled }}
{{- $settings := .Values.settings }}
{{- $defaults := dict
  "bootstrapServers" ($settings.KAFKA_BOOTSTRAP_SERVERS | default "")
  "topic" ($settings.TOPIC | default "convalesce.gx.validations")
  "consumerGroup" ($settings.GROUP | default "convalesce-relay")
  "lagThreshold" .Values.keda.lagThreshold
  "offsetResetPolicy" "earliest"
  "excludePersistentLag" true }}
{{- $trigger := include "relay.overlay" (list $defaults .Values.keda.metadata) | fromJson }}
{{- if not $trigger.bootstrapServers }}
{{- fail "KEDA cannot read the Secret's file: set keda.metadata.bootstrapServers" }}
{{- end }}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: {{ include "relay.name" . }}
  labels: {{- include "relay.labels" . | nindent 4 }}
spec:
  scaleTargetRef:
    name: {{ include "relay.name" . }}
  # Never 0: only a running relay can report a quiet checkpoint or lost events.
  minReplicaCount: {{ max 1 .Values.replicas }}
  maxReplicaCount: {{ .Values.keda.maxReplicas }}
  triggers:
    - type: kafka
      metadata: {{- include "relay.texts" $trigger | nindent 8 }}
      {{- with .Values.keda.authentication }}
      authenticationRef:
        name: {{ . | quote }}
      {{- end }}
{{- end }}
