site_name: pusolve
hooks: [docs/hooks.py]
exclude_docs: |
  /*.py
  __pycache__/
extra_css: [style.css]
watch: [README.md, CHANGELOG.md, examples, pusolve]

theme:
  name: material
  font: false  # The site loads nothing from another host.
  features: [content.code.copy, navigation.sections, navigation.footer]

nav:
  - Home: README.md
  - Tutorials:
      - Find hidden positives: tutorials/hidden-positives.md
      - Build your own problem: tutorials/own-problem.md
      - Check your own solver: tutorials/own-solver.md
      - From glmnet or statsmodels: migrating.md
      - Examples: examples/README.md
      - Glossary: glossary.md
  - Solving:
      - formulations.md
      - certificate.md
      - verify.md
      - solvers.md
      - cvxpy.md
      - backends.md
      - dask.md
  - Learning:
      - learning.md
      - linear.md
      - models.md
      - plots.md
      - theory.md
  - Checking:
      - checking.md
      - comparing.md
      - exports.md
  - Command line:
      - cli.md
      - files.md
  - Measurements:
      - performance.md
      - accuracy.md
  - api.md
  - contributing.md
  - CHANGELOG.md

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.arithmatex: {generic: true}
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: [docs/parameters.py]
            docstring_style: numpy
            docstring_section_style: list
            docstring_options: {warn_missing_types: false, warn_unknown_params: false}
            # A member is shown, and so promised, only where docs/api.md names it.
            members: false
            merge_init_into_class: true
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_bases: false
            show_source: false
            show_labels: false
            separate_signature: true
            line_length: 76
