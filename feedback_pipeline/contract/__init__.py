"""The event and the release file: the shapes that other programs write and read."""
