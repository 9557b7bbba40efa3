# The bridge. To add it, list this folder under `components` in deploy/kubernetes/kustomization.yaml.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

resources:
  - bridge.yaml

configMapGenerator:
  - name: wagonwatch-sources
    files: [sources.toml]
