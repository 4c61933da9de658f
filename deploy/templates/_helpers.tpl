{{- define "relay.name" -}}
{{- ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) (contains .Chart.Name .Release.Name) | trunc 47 | trimSuffix "-" -}}
{{- end }}

{{- define "relay.labels" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "relay.selector" -}}
{{ include "relay.labels" . }}
app.kubernetes.io/component: relay
{{- end }}

{{/* A value as text. Helm's own conversion would write 5000000 as 5e+06. */}}
{{- define "relay.text" -}}
{{- ternary . (toJson .) (kindIs "string" .) | quote -}}
{{- end }}

{{/* A map whose values must be text, as labels must. `--set a=false` gives a boolean. */}}
{{- define "relay.texts" -}}
{{- $texts := dict }}
{{- range $name, $value := . }}
{{- if not (kindIs "invalid" $value) }}
{{- $_ := set $texts $name (ternary $value (toJson $value) (kindIs "string" $value)) }}
{{- end }}
{{- end }}
{{- toYaml $texts -}}
{{- end }}

{{/* Takes a list of maps, of which the later win. Helm's `merge` passes over false and 0. */}}
{{- define "relay.overlay" -}}
{{- $result := dict }}
{{- range . }}{{ range $name, $value := . }}{{ $_ := set $result $name $value }}{{ end }}{{ end }}
{{- toJson $result -}}
{{- end }}

{{- define "gateway.selector" -}}
{{ include "relay.labels" . }}
app.kubernetes.io/component: gateway
{{- end }}

{{/*
What all pods share. Takes `root`, the name of a `secret`, and optionally the names of a service
`account`, a `policy` ConfigMap and a `tls` Secret.
*/}}
{{- define "relay.pod" -}}
{{- $values := .root.Values -}}
{{- $restricted := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") -}}
serviceAccountName: {{ .account | default (include "relay.name" .root) }}
automountServiceAccountToken: false
# These would set variables that start with CONVALESCE_.
enableServiceLinks: false
securityContext: {{ include "relay.overlay" (list $restricted $values.podSecurityContext) }}
imagePullSecrets: {{ toJson $values.image.pullSecrets }}
nodeSelector: {{- include "relay.texts" $values.nodeSelector | nindent 2 }}
tolerations: {{ toJson $values.tolerations }}
affinity: {{ toJson $values.affinity }}
volumes:
  - name: secrets
    secret: {secretName: {{ .secret | quote }}, defaultMode: 288}  # 0440
  - name: tmp
    emptyDir: {sizeLimit: 64Mi}
  {{- with .policy }}
  - name: policy
    configMap: {name: {{ . }}}
  {{- end }}
  {{- with .tls }}
  - name: tls
    secret: {secretName: {{ . | quote }}, defaultMode: 288}
  {{- end }}
{{- end }}

{{/*
What all containers share. Takes `root`, `settings`, secret `files` and `resources`, and optionally
the variable that names the `policy` file, and `tls`.
*/}}
{{- define "relay.container" -}}
{{- $values := .root.Values -}}
image: {{ printf "%s:%s" $values.image.repository $values.image.tag | quote }}
command: [convalesce-relay]
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
resources: {{ toJson .resources }}
# With no subPath, so that a rotated key or an edited policy reaches a running relay.
volumeMounts:
  - {name: secrets, mountPath: /etc/convalesce/secrets, readOnly: true}
  - {name: tmp, mountPath: /tmp}
  {{- if .policy }}
  - {name: policy, mountPath: /etc/convalesce/policy, readOnly: true}
  {{- end }}
  {{- if .tls }}
  - {name: tls, mountPath: /etc/convalesce/tls, readOnly: true}
  {{- end }}
env:
  {{- range $name, $value := .settings }}
  {{- if regexMatch "(PASSWORD|SECRET|JAAS_CONFIG|KEY_PEM|(INGEST|API|FINGERPRINT)_KEY|PRIVATE_KEYS|TOKENS?)$" $name }}
  {{- fail (printf "settings.%s is a secret: put it in the Secret, and name its key under secret.files" $name) }}
  {{- end }}
  {{- if not (kindIs "invalid" $value) }}
  - {name: CONVALESCE_{{ $name }}, value: {{ include "relay.text" $value }}}
  {{- end }}
  {{- end }}
  {{- range $name, $key := .files }}
  {{- if $key }}
  - {name: CONVALESCE_{{ $name }}_FILE, value: {{ printf "/etc/convalesce/secrets/%s" $key | quote }}}
  {{- end }}
  {{- end }}
  {{- with .policy }}
  - {name: CONVALESCE_{{ . }}, value: /etc/convalesce/policy/policy.toml}
  {{- end }}
  {{- with $values.extraEnv }}{{ toYaml . | nindent 2 }}{{ end }}
{{- end }}

{{/* Those of secret.files that a client of Kafka needs, as JSON. */}}
{{- define "relay.kafkaFiles" -}}
{{- $files := dict }}
{{- range $name, $key := .Values.secret.files }}
{{- if regexMatch "^(KAFKA|SCHEMA_REGISTRY)_" $name }}{{ $_ := set $files $name $key }}{{ end }}
{{- end }}
{{- toJson $files -}}
{{- end }}
