site_name: streammetrics
strict: true
theme:
  name: readthedocs
  highlightjs: false
hooks:
  - docs/reference/generate.py
exclude_docs: |
  *.py
  __pycache__/
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - Getting started: index.md
  - Guides:
      - guides/training.md
      - guides/monitor.md
      - guides/cluster.md
      - guides/recommender.md
      - guides/report.md
  - Topics:
      - basics.md
      - online.md
      - results.md
      - ranking.md
      - files.md
      - frameworks.md
      - torchmetrics.md
      - custom.md
      - storage.md
  - Reference:
      - reference/core.md
      - reference/regression.md
      - reference/classification.md
      - reference/ranking.md
      - reference/wrappers.md
      - reference/integrations.md
  - The project:
      - benchmarks.md
      - architecture.md
