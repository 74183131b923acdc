site_name: botorch_rbi
site_description: Reliability-based inversion and calibration of expensive simulators, for BoTorch
strict: true
use_directory_urls: false
exclude_docs: tools/
not_in_nav: files.md
hooks: [docs/tools/hooks.py]
watch: [README.md, CHANGELOG.md, botorch_rbi, tutorials]

nav:
  - Start: index.md
  - Questions:
      - inversion.md
      - cheapest.md
      - probability.md
      - calibration.md
  - Running:
      - problem.md
      - studies.md
      - programs.md
      - storage.md
      - command-line.md
      - study-file.md
      - tables.md
      - botorch.md
      - ax.md
  - Methods and results:
      - surrogate.md
      - method.md
      - calibration-distances.md
      - benchmarks.md
      - outside-benchmark.md
      - calibration-benchmarks.md
  - Tutorials: []  # The hooks list the notebooks here.
  - Reference:
      - plots.md
      - limits.md
      - scaling.md
      - api.md
      - architecture.md
      - CHANGELOG.md

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: readthedocs
  highlightjs: false
extra_css: [site.css]

markdown_extensions:
  - md_in_html
  - pymdownx.highlight: { noclasses: true }
  - pymdownx.superfences
  - toc: { permalink: true }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            filters: ["!^_"]
