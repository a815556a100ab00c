"""What release 0.3.0 left of a shared home: a git repository in the bucket, and its files on each host."""

import shutil

from feedback_pipeline.datasets.repository import FILE, tagged_pointer, tagged_versions
from feedback_pipeline.datasets.shared_repository import SharedRepository, object_name
from feedback_pipeline.model_store import ModelStore
from feedback_pipeline.storage.place import matches

_OF_THE_WORKING_TREE = (".dvcignore", "*/.gitignore", f"*/{FILE}.dvc")


def move_versions_out_of_git(models: ModelStore) -> None:
    """DVC's cache has the layout of a remote, and each tag has a version's `.dvc` file."""
    place, root = models.place, models.repository
    with models.lock:
        if (root / ".dvc" / "config").exists():
            repository = place.on_disk(root / ".git").parent
            for folder in ("refs", "objects"):  # a bucket has no empty folder, and `git gc` empties the first
                (repository / ".git" / folder).mkdir(exist_ok=True)
            for version, folder in tagged_versions(repository).items():
                pointer = tagged_pointer(repository, version, folder)
                if (rows := place.read(root / ".dvc" / "cache" / object_name(pointer))) is not None:
                    with place.replacing(root / object_name(pointer)) as scratch:
                        scratch.write_bytes(rows)
                renamed = pointer.replace(f"path: {FILE}", f"path: {version}.parquet")
                place.write_text(SharedRepository(models).pointer_file(version, folder), renamed)
            shutil.rmtree(repository)
            place.remove(root / ".dvc" / "config")  # first, so that a repeat doesn't read half a repository
        for file in place.walk(root):
            name = str(file).removeprefix(f"{root}/")
            if name.startswith((".git/", ".dvc/")) or any(matches(name, pattern) for pattern in _OF_THE_WORKING_TREE):
                place.remove(file)
