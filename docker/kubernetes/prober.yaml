# One prober for the fleet, and the sidecar that shows what it sees. They need no rights in the cluster.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: prober
spec:
  replicas: 1
  # Two at once would page twice, and the volume attaches to one node.
  strategy: {type: Recreate}
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: prober
  template:
    metadata:
      labels: *labels
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 10
      securityContext:
        fsGroup: 10000
        fsGroupChangePolicy: OnRootMismatch
      containers:
        - name: prober
          image: readiness
          command: [prober, daemon]
          env:
            # As a variable, it also holds for `kubectl exec deploy/prober -- prober status`.
            - {name: PROBER_CONFIG, value: /etc/readiness/prober.toml}
            # It signs a token for each request, so no lasting secret crosses the network.
            - {name: READINESS_JWT_SECRET_FILE, value: /run/secrets/jwt/jwt-secret}
          # The other container answers this, with whether the prober still runs. As for a gateway, the wait
          # outlasts that container's worst restart.
          livenessProbe:
            httpGet: {path: /health, port: 8641}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 42
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 256Mi}
          securityContext: &confined
            runAsUser: 10000
            runAsGroup: 10000
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: config, mountPath: /etc/readiness, readOnly: true}
            - {name: jwt-secret, mountPath: /run/secrets/jwt, readOnly: true}
            - {name: channels, mountPath: /run/secrets/channels, readOnly: true}
            - {name: state, mountPath: /var/lib/readiness}
        - name: status
          image: readiness
          command: [readiness-server, --fleet-only]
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
            requests: {cpu: 10m, memory: 16Mi}
            limits: {memory: 128Mi}
          securityContext: *confined
          volumeMounts:
            - {name: jwt-secret, mountPath: /run/secrets/jwt, readOnly: true}
            - {name: token, mountPath: /run/secrets/readiness, readOnly: true}
            - {name: state, mountPath: /var/lib/readiness}
      volumes:
        - name: config
          configMap: {name: prober}
        - name: jwt-secret
          secret: {secretName: readiness-jwt-secret}
        - name: token
          secret: {secretName: readiness-token}
        - name: channels
          secret: {secretName: prober-channels}
        - name: state
          persistentVolumeClaim: {claimName: prober-state}
---
# The status page and /fleet, which are most wanted when the prober is not well.
apiVersion: v1
kind: Service
metadata:
  name: prober
spec:
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: prober}
  ports:
    - {name: readiness, port: 8641}
---
# What outlasts the pod: each gateway's record, who was told, and pages not yet sent.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: prober-state
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 1Gi}
