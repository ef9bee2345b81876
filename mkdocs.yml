site_name: minrisk
site_description: From a table to the decision of least expected cost, with models that a person can read.
strict: true
use_directory_urls: false  # So the pages also open straight from the disk.
hooks: [scripts/manual/hooks.py]
extra_css: [manual.css]
extra:
  generator: false

theme:
  name: material
  font: false  # Its fonts would come from another host.
  palette:
    primary: blue grey
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - attr_list
  - tables
  - toc:
      permalink: true

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Start:
      - Overview: index.md
      - install.md
      - tutorial.md
      - coming-from.md
      - gallery.md
  - Prepare a table:
      - files.md
      - columns.md
  - Fit a model:
      - auto.md
      - linear-models.md
      - penalties.md
      - additive.md
      - subsets.md
      - robust-losses.md
      - constraints.md
      - svm.md
      - local.md
      - generative.md
      - scale.md
  - Judge it:
      - inference.md
      - compare.md
      - bias-variance.md
      - bagging.md
      - report.md
  - Use it:
      - decisions.md
      - shift.md
  - Optimise:
      - solvers.md
      - streams.md
      - minimize.md
  - Reference:
      - reference.md
      - command-line.md
      - command-options.md
      - model-files.md
      - limits.md
  - Benchmarks:
      - Chart: benchmarks.md
      - All figures: speed.md
      - The sweep: sweep.md
      - Method: repository/benchmarks/README.md
  - Develop:
      - contributing.md
      - architecture.md
      - repository/CHANGELOG.md
