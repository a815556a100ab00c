"""What an assistant imports. It needs only the base install, and everything here is public."""

from feedback_pipeline.client.assignment import Assignment, Releases, assign
from feedback_pipeline.contract.release import Release, ReleaseFile

__all__ = ["Assignment", "Release", "ReleaseFile", "Releases", "assign"]
