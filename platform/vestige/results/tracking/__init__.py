"""MLflow. Only the driver writes to it."""
