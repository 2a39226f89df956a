# Gateways, each with a home of its own. The kubelet restarts each on its sidecar's word.
# Needs Kubernetes 1.29 or later.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: hermes
spec:
  # This gives each pod a name in that Service, which outlasts its address.
  serviceName: gateways
  # Keep `expect` in prober.toml in step with this.
  replicas: 1
  # A gateway that is not ready must not hold up the start of another.
  podManagementPolicy: Parallel
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: hermes
      app.kubernetes.io/instance: hermes
  template:
    metadata:
      labels: *labels
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 90
      initContainers:
        - name: readiness
          image: readiness
          # This makes it a sidecar: it starts before the gateway, and stops after it.
          restartPolicy: Always
          env:
            - {name: READINESS_JWT_SECRET_FILE, value: /run/secrets/jwt/jwt-secret}
            # For Prometheus.
            - {name: READINESS_TOKEN_FILE, value: /run/secrets/readiness/token}
            - {name: READINESS_LOG_FORMAT, value: json}
          ports:
            - {name: readiness, containerPort: 8641}
          livenessProbe:
            httpGet: {path: /livez, port: 8641}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 3
            terminationGracePeriodSeconds: 10
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 128Mi}
          securityContext:
            # The gateway's user.
            runAsUser: 10000
            runAsGroup: 10000
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: home, mountPath: /opt/data, readOnly: true}
            - {name: jwt-secret, mountPath: /run/secrets/jwt, readOnly: true}
            - {name: token, mountPath: /run/secrets/readiness, readOnly: true}
            - {name: state, mountPath: /var/lib/readiness}
      containers:
        # This image starts as root, gives its home to user 10000, and runs the gateway as that user.
        - name: hermes
          image: nousresearch/hermes-agent:v0.22.2
          args: [gateway, run]
          # Not /readyz, which also fails for what no restart mends, such as a full disk.
          startupProbe:
            httpGet: {path: /health, port: 8641}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 120
          # It fails too while the sidecar is away, so it must outlast the sidecar's worst restart:
          # 45 s to be found stuck and be stopped, then the kubelet's longest back-off, 300 s.
          livenessProbe:
            httpGet: {path: /health, port: 8641}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 42
          readinessProbe:
            httpGet: {path: /readyz, port: 8641}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 3
          resources:
            requests: {cpu: 250m, memory: 1Gi}
          volumeMounts:
            - {name: home, mountPath: /opt/data}
      volumes:
        - name: jwt-secret
          secret: {secretName: readiness-jwt-secret}
        - name: token
          secret: {secretName: readiness-token}
        - name: state
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: home
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
---
# The gateway's own API, while it is ready. Set API_SERVER_HOST=0.0.0.0 in its .env to use it.
apiVersion: v1
kind: Service
metadata:
  name: hermes
spec:
  selector: {app.kubernetes.io/name: hermes, app.kubernetes.io/instance: hermes}
  ports:
    - {name: api, port: 8642}
