site_name: voxmeans
theme:
  name: readthedocs
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_options: {warnings: false}
            show_source: false
            show_root_heading: true
validation:
  anchors: warn
  omitted_files: warn
nav:
  - index.md
  - Jobs: [mending.md, structure.md, micro-ct.md, mri.md, textures.md, projections.md, big-volumes.md, napari.md, gallery.md]
  - Reference: [usage.md, files.md, api.md]
  - Background: [methods.md, benchmarks.md, limits.md, architecture.md]
