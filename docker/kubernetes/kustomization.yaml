# Make the three secrets first, as docs/kubernetes.md shows. Then: kubectl apply -k docker/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - discovery.yaml
  - gateway.yaml
  - prober.yaml
configMapGenerator:
  - name: prober
    files: [prober.toml]
images:
  # Where you pushed the image of docker/Dockerfile.
  - name: readiness
    newName: registry.example.com/readiness
    newTag: 0.2.0
