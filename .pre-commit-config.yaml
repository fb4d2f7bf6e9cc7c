# The tools are those of `make install`, so that a commit is checked by the versions that CI uses.
repos:
  - repo: local
    hooks:
      - {id: ruff-format, name: ruff format, entry: .venv/bin/ruff format, language: system, types: [python]}
      - {id: ruff, name: ruff check, entry: .venv/bin/ruff check, language: system, types: [python]}
      - id: layers
        name: import-linter
        entry: .venv/bin/lint-imports --no-cache
        language: system
        types: [python]
        pass_filenames: false
