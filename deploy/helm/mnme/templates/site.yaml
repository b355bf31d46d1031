{{- $tls := dict "ca" "/etc/mnme-tls/ca.crt" "cert" "/etc/mnme-tls/tls.crt" "key" "/etc/mnme-tls/tls.key" }}
{{- $own := dict "api" (dict "tls" $tls) "store" (dict "urlFile" "/etc/mnme-store/url") }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  site.yaml: {{ mergeOverwrite (deepCopy .Values.site) $own | toYaml | quote }}
  {{- range $name, $text := .Values.files }}
  {{ $name | quote }}: {{ $text | quote }}
  {{- end }}
