site_name: infeed
site_description: The input pipeline that keeps accelerators busy
site_dir: target/site
strict: true
# Pages link to each other's files, so the site can be read without a server.
use_directory_urls: false
hooks: [docs/hooks.py]
exclude_docs: |
  hooks.py
  __pycache__

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  # The reader's own fonts, so that nothing is fetched from another host.
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections, navigation.tabs]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            # The source is read and never imported, so the extension need not be built.
            allow_inspection: false
            docstring_section_style: list
            filters: ["!^_"]
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_labels: false
            show_root_heading: true
            show_source: false

nav:
  - Contents: index.md
  - Tour:
      - installing.md
      - getting-started.md
      - The competition notebook: source/examples/competition.ipynb.md
      - migrating.md
  - Guides:
      - Read your data: [sources.md, labels.md, datasets.md, converting.md, buckets.md]
      - Make batches: [pipelines.md, ops.md, text.md, sizes.md, recipes.md, python.md]
      - Train: [frameworks.md, reproducibility.md, limits.md, tuning.md, scaling.md]
      - Work without a framework: [rust.md, steps.md, devices.md]
  - Reference:
      - glossary.md
      - formats.md
      - jpeg.md
      - benchmarks.md
      - Python:
          - api-datasets.md
          - api-pipelines.md
          - api-fields.md
          - api-ops.md
          - api-recipes.md
          - api-frameworks.md
          - api-tools.md
  - Development: [architecture.md, contributing.md, testing.md]
