---
resources:
  - exporter.yaml # Rendered from exporter.yaml.j2.
