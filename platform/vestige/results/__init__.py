"""Where results go: the summary, the terminal, the report and MLflow."""
