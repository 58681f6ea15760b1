version: 2

build:
  os: ubuntu-24.04
  tools:
    python: "3.11"
    nodejs: "22"
  commands:
    # pip prefers torch's "+cpu" build when it sees one. The CUDA build would fill the disk.
    - >-
      PIP_EXTRA_INDEX_URL=https://download.pytorch.org/whl/cpu
      PYTREE_DOCS_URL="$READTHEDOCS_CANONICAL_URL"
      python noxfile.py -s docs
    - mkdir -p "$READTHEDOCS_OUTPUT"
    - cp -r docs/_build/html "$READTHEDOCS_OUTPUT/html"
