"""The training loop. Nothing here imports Ray, MLflow or pydantic."""
