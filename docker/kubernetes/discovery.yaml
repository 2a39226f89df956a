# Lists every gateway's sidecar in DNS, for the prober.
# Whoever can make a pod with this label in this namespace can be sent the token.
apiVersion: v1
kind: Service
metadata:
  name: gateways
spec:
  clusterIP: None
  # A sidecar is most wanted when its gateway is not ready.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: hermes}
  ports:
    - {name: readiness, port: 8641}
