# Scrapes every sidecar in a cluster, ready or not. Prometheus needs the right to list and watch pods,
# and the secret readiness-token mounted at /run/secrets/readiness.
rule_files: [alerts.yml]

scrape_configs:
  - job_name: readiness
    scrape_interval: 15s
    authorization:
      credentials_file: /run/secrets/readiness/token
    # Outside Kubernetes, replace all that follows with:
    # static_configs: [{targets: ["127.0.0.1:8641"]}]
    kubernetes_sd_configs:
      - role: pod
        # Whoever can make a pod in these namespaces can be sent the token.
        namespaces: {names: [default]}
        selectors: [{role: pod, label: "app.kubernetes.io/name in (hermes, prober)"}]
    relabel_configs:
      - {action: keep, source_labels: [__meta_kubernetes_pod_container_port_name], regex: readiness}
      # A pod's address changes when it is made again, and its name does not.
      - {source_labels: [__meta_kubernetes_namespace, __meta_kubernetes_pod_name], separator: /, target_label: instance}
