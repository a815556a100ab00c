"""From a dataset version to an evaluated adapter in MLflow. Internal."""
