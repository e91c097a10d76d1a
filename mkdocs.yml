site_name: ofjax
site_description: OneFlow's Python API, running on JAX
use_directory_urls: false  # So that the site also opens from the disk.
exclude_docs: "*.py*"
extra_css: [wide.css]
hooks: [docs/reference.py]

nav:
  - Start here: index.md
  - Moving from OneFlow: [compatibility.md, differences.md]
  - Training: [when-work-runs.md, graph.md, large-models.md, embeddings.md, data.md, readers.md, checkpoints.md, export.md, pretrained.md]
  - Distributed training: [global-tensors.md, jobs.md]
  - GPUs and JAX: [gpu.md, jax.md, transforms.md]
  - PyTorch's libraries: pytorch.md
  - How it works: [performance.md, limits.md, architecture.md, xla.md]

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 2}
