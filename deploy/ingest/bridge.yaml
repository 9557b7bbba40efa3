apiVersion: apps/v1
kind: Deployment
metadata: {name: wagonwatch-ingest}
spec:
  replicas: 2
  selector:
    matchLabels: &ingest {app.kubernetes.io/name: wagonwatch, app.kubernetes.io/component: ingest}
  template:
    metadata:
      labels: *ingest
    spec:
      containers:
        - name: wagonwatch
          args: [ingest, /etc/wagonwatch/sources.toml, --host, 0.0.0.0, --port, "8090"]
          env:
            - {name: WAGONWATCH_INGEST_TOKEN_FILE, value: /run/secrets/ingest/token}
          ports:
            - {name: http, containerPort: 8090}
          resources:
            requests: {cpu: 250m, memory: 768Mi}
            limits: {cpu: "1", memory: 768Mi}
          startupProbe:
            httpGet: &alive {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: *alive
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          volumeMounts:
            - {name: sources, mountPath: /etc/wagonwatch, readOnly: true}
            - {name: token, mountPath: /run/secrets/ingest, readOnly: true}
      volumes:
        - name: sources
          configMap: {name: wagonwatch-sources}
        - name: token
          secret: {secretName: wagonwatch-ingest, defaultMode: 288} # 0440
---
apiVersion: v1
kind: Service
metadata: {name: wagonwatch-ingest}
spec:
  selector: {app.kubernetes.io/name: wagonwatch, app.kubernetes.io/component: ingest}
  ports:
    - {name: http, port: 8090, targetPort: http}
