site_name: mscl_jax
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false # It would load a script from another site.
extra_css: [wrapping.css]
markdown_extensions: [tables, fenced_code, toc]
validation: { omitted_files: warn, unrecognized_links: warn, anchors: warn }
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options: { show_root_heading: true, show_root_full_path: false, show_source: false, heading_level: 3 }
nav:
  - Start here: index.md
  - Glossary: glossary.md
  - I have a table:
      - Tutorial: tutorial.md
      - Your data: data.md
      - mscl auto: auto.md
      - Using a model: models.md
      - A new domain: new_domain.md
      - Shipping: shipping.md
      - Python API: python.md
  - The papers:
      - Methods: methods.md
      - Configuration: configuration.md
      - Studies: studies.md
      - Results: results.md
      - The papers' claims: claims.md
      - Architecture: architecture.md
  - Accelerators:
      - Running on them: accelerators.md
      - Performance: performance.md
