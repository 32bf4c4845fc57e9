{{- define "sframe.name" -}}
{{- ternary .Release.Name (print .Release.Name "-sframe") (contains "sframe" .Release.Name) -}}
{{- end -}}

{{/* For what belongs to no namespace, so that releases in two namespaces do not collide. */}}
{{- define "sframe.clusterName" -}}
{{- .Release.Namespace }}:{{ include "sframe.name" . -}}
{{- end -}}

{{- define "sframe.selector" -}}
app.kubernetes.io/name: sframe
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "sframe.metadata" -}}
name: {{ include "sframe.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "sframe.selector" . | nindent 2 }}
{{- end -}}

{{- define "sframe.arguments" -}}
- agent
- --least-privilege
- --kubernetes-node=$(NODE_NAME)
- --frequency={{ .Values.frequency }}
- --interval={{ .Values.interval }}
- --memory-limit={{ .Values.memoryLimit }}
- --store=/var/lib/sframe
- --store-age={{ .Values.store.age }}
- --store-size={{ .Values.store.size }}
- --listen={{ .Values.http.address }}:{{ .Values.http.port }}
- --listen-token-file=/etc/sframe/http/token
{{- if .Values.http.tlsSecret }}
- --listen-cert-file=/etc/sframe/tls/tls.crt
- --listen-key-file=/etc/sframe/tls/tls.key
{{- end }}
{{- if .Values.offCpu }}
- --off-cpu
{{- end }}
{{- range .Values.goLabels }}
- {{ print "--go-label=" . | quote }}
{{- end }}
{{- range $key, $value := .Values.labels }}
- {{ print "--label=" $key "=" $value | quote }}
{{- end }}
{{- range .Values.podLabels }}
- {{ print "--pod-label=" . | quote }}
{{- end }}
{{- range $name, $server := pick .Values "pyroscope" "parca" "otlp" }}
{{- range $option, $value := dict "" $server.url "-tenant" $server.tenant "-user" $server.user }}
{{- if $value }}
- {{ print "--" $name $option "=" $value | quote }}
{{- end }}
{{- end }}
{{- if $server.allowPlaintext }}
- --{{ $name }}-allow-plaintext
{{- end }}
{{- range $kind := list "ca" "cert" "key" "token" "password" }}
{{- with get $server (print $kind "Key") }}
{{- $_ := required (printf "%s.%sKey needs %s.secret" $name $kind $name) $server.secret }}
- --{{ $name }}-{{ $kind }}-file=/etc/sframe/{{ $name }}/{{ . }}
{{- end }}
{{- end }}
{{- end }}
{{- range .Values.extraArgs }}
- {{ quote . }}
{{- end }}
{{- end -}}
