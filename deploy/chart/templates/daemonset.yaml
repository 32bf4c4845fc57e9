apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "sframe.metadata" . | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "sframe.selector" . | nindent 6 }}
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 10%
  template:
    metadata:
      labels:
        {{- include "sframe.selector" . | nindent 8 }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      serviceAccountName: {{ include "sframe.name" . }}
      # The agent samples the processes of its own PID namespace.
      hostPID: true
      enableServiceLinks: false
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}
      priorityClassName: {{ quote .Values.priorityClassName }}
      containers:
        - name: agent
          {{- $repository := required "set image.repository to where you pushed the image" .Values.image.repository }}
          image: {{ print $repository ":" (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            {{- include "sframe.arguments" . | nindent 12 }}
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          ports:
            - name: http
              containerPort: {{ .Values.http.port }}
          readinessProbe:
            httpGet: {path: /healthz, port: http, scheme: {{ ternary "HTTP" "HTTPS" (empty .Values.http.tlsSecret) }}}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http, scheme: {{ ternary "HTTP" "HTTPS" (empty .Values.http.tlsSecret) }}}
            timeoutSeconds: 5
            periodSeconds: 30
            failureThreshold: 4
          resources: {{ toJson .Values.resources }}
          securityContext:
            # Kubernetes gives added capabilities to no other user.
            runAsUser: 0
            allowPrivilegeEscalation: {{ has "SYS_ADMIN" .Values.capabilities }}
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: {{ toJson .Values.capabilities }}
            seccompProfile: {{ toJson .Values.seccompProfile }}
            appArmorProfile: {{ toJson .Values.appArmorProfile }}
            seLinuxOptions: {{ toJson .Values.seLinuxOptions }}
          volumeMounts:
            - {name: store, mountPath: /var/lib/sframe}
            # The container's own mount shows only its own cgroup.
            - {name: cgroups, mountPath: /sys/fs/cgroup, readOnly: true}
            - {name: http, mountPath: /etc/sframe/http, readOnly: true}
            {{- if .Values.http.tlsSecret }}
            - {name: tls, mountPath: /etc/sframe/tls, readOnly: true}
            {{- end }}
            {{- range $name, $server := pick .Values "pyroscope" "parca" "otlp" }}
            {{- if $server.secret }}
            - {name: {{ $name }}, mountPath: /etc/sframe/{{ $name }}, readOnly: true}
            {{- end }}
            {{- end }}
      volumes:
        - name: store
          hostPath: {path: {{ quote .Values.store.hostPath }}, type: DirectoryOrCreate}
        - name: cgroups
          hostPath: {path: /sys/fs/cgroup, type: Directory}
        - name: http
          secret: {secretName: {{ .Values.http.tokenSecret | default (include "sframe.name" .) | quote }}}
        {{- with .Values.http.tlsSecret }}
        - name: tls
          secret: {secretName: {{ quote . }}}
        {{- end }}
        {{- range $name, $server := pick .Values "pyroscope" "parca" "otlp" }}
        {{- if $server.secret }}
        - name: {{ $name }}
          secret: {secretName: {{ quote $server.secret }}}
        {{- end }}
        {{- end }}
