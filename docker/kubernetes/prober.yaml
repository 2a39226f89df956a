# One prober for the fleet. It only pages, so it needs no rights in the cluster.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: prober
spec:
  schedule: "* * * * *"
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 60
  successfulJobsHistoryLimit: 1
  failedJobsHistoryLimit: 3
  jobTemplate:
    spec:
      # A run fails when a gateway is unwell. Running it again at once would tell nothing new.
      backoffLimit: 0
      activeDeadlineSeconds: 300
      template:
        metadata:
          labels:
            app.kubernetes.io/name: prober
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          enableServiceLinks: false
          terminationGracePeriodSeconds: 5
          securityContext:
            fsGroup: 10000
            fsGroupChangePolicy: OnRootMismatch
          containers:
            - name: prober
              image: readiness
              command: [prober, check, --config, /etc/readiness/prober.toml]
              resources:
                requests: {cpu: 10m, memory: 32Mi}
                limits: {memory: 128Mi}
              securityContext:
                runAsUser: 10000
                runAsGroup: 10000
                runAsNonRoot: true
                readOnlyRootFilesystem: true
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
                seccompProfile: {type: RuntimeDefault}
              volumeMounts:
                - {name: config, mountPath: /etc/readiness, readOnly: true}
                - {name: token, mountPath: /run/secrets/readiness, readOnly: true}
                - {name: channels, mountPath: /run/secrets/channels, readOnly: true}
                - {name: state, mountPath: /var/lib/readiness}
          volumes:
            - name: config
              configMap: {name: prober}
            - name: token
              secret: {secretName: readiness-token}
            - name: channels
              secret: {secretName: prober-channels}
            - name: state
              persistentVolumeClaim: {claimName: prober-state}
---
# What one run leaves for the next: the failed checks so far, who was told, and pages not yet sent.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: prober-state
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 1Gi}
