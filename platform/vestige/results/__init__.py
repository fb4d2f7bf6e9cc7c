"""Where results go: files, the terminal and MLflow."""
