{{- range $role := list "api" "worker" }}
{{- with $ }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-{{ $role }}
spec:
  replicas: {{ (index .Values $role).replicas }}
  selector:
    matchLabels:
      app.kubernetes.io/instance: {{ .Release.Name }}
      app.kubernetes.io/component: {{ $role }}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: mnme
        app.kubernetes.io/instance: {{ .Release.Name }}
        app.kubernetes.io/component: {{ $role }}
      annotations:
        # Some keys of the site file take effect only at a start.
        checksum/site: {{ toYaml .Values.site | sha256sum }}
    spec:
      serviceAccountName: {{ .Release.Name }}
      # A call to RMS that is on its way gets 40 s to come back.
      terminationGracePeriodSeconds: 45
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      securityContext: { runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000, seccompProfile: { type: RuntimeDefault } }
      containers:
        - name: mnme
          image: {{ required "image: build it from the Dockerfile, and name it here" .Values.image | quote }}
          args:
            - serve
            - --role={{ $role }}
            - --site=/etc/mnme/site.yaml
            - {{ print "--temporal=" .Values.temporal.address | quote }}
            - {{ print "--namespace=" .Values.temporal.namespace | quote }}
            - --metrics=0.0.0.0:9464
            {{- if eq $role "api" }}
            - --listen=0.0.0.0:7070
            - --web=0.0.0.0:7080
            {{- with .Values.temporal.ui }}
            - {{ print "--temporal-ui=" . | quote }}
            {{- end }}
            {{- end }}
          ports:
            - { name: metrics, containerPort: 9464 }
          # That port opens once the process has reached Temporal and started its workers or its API.
          readinessProbe: { tcpSocket: { port: metrics } }
          # Without Temporal this still answers, so an outage there restarts nothing.
          livenessProbe: { httpGet: { port: metrics, path: /metrics }, timeoutSeconds: 10, periodSeconds: 60 }
          startupProbe: { tcpSocket: { port: metrics }, periodSeconds: 5, failureThreshold: 60 }
          resources: {{ toJson (index .Values $role).resources }}
          securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
          volumeMounts:
            - { name: site, mountPath: /etc/mnme }
            - { name: tls, mountPath: /etc/mnme-tls }
            - { name: store, mountPath: /etc/mnme-store }
            {{- if .Values.secret }}
            - { name: secrets, mountPath: /etc/mnme-secrets }
            {{- end }}
      volumes:
        - name: site
          configMap: { name: {{ .Release.Name }}, defaultMode: 0555 }
        - name: tls
          secret: { secretName: {{ required "tlsSecret: the API is not served in plaintext" .Values.tlsSecret }}, defaultMode: 0440 }
        - name: store
          secret: { secretName: {{ required "storeSecret: pods share the record in PostgreSQL" .Values.storeSecret }}, defaultMode: 0440 }
        {{- with .Values.secret }}
        - name: secrets
          secret: { secretName: {{ . }}, defaultMode: 0440 }
        {{- end }}
{{- end }}
{{- end }}
