"""Keep submitted models' downloads under the disk budget."""

import shutil

from evaluation.errors import FairWhyError
from evaluation.models.checkpoints.checkpoint import Checkpoint, size_in_bytes
from evaluation.models.checkpoints.hub import repository_folder, submissions_cache
from leaderboard.store.database import reading
from submissions.limits import Limits


def make_room(checkpoint: Checkpoint, limits: Limits) -> None:
    """Delete the models that were used longest ago, sparing those of running jobs."""
    with reading() as db:
        running = db.execute("select model, base from jobs where state = 'running'").fetchall()
    spared = {repository_folder(name) for names in running for name in names if name}
    own = {repository_folder(part.id) for part in checkpoint.parts}
    pinned = [repository_folder(part.id) / "snapshots" / str(part.revision) for part in checkpoint.parts]
    folders = sorted(submissions_cache().glob("models--*"), key=lambda folder: folder.stat().st_mtime)
    sizes = {folder: sum(blob.stat().st_size for blob in folder.glob("blobs/*")) for folder in folders}
    present = sum(file.stat().st_size for folder in pinned for file in folder.glob("*") if file.exists())
    excess = sum(sizes.values()) + max(0, size_in_bytes(checkpoint) - present) - limits.disk_gb * 10**9
    for folder in folders:
        if folder in own:
            folder.touch()
        elif excess > 0 and folder not in spared:
            shutil.rmtree(folder, ignore_errors=True)
            excess -= sizes[folder]
    if excess > 0 and len(running) == 1:  # what is left are other commits of this very model
        for folder in own:
            shutil.rmtree(folder, ignore_errors=True)
        excess = size_in_bytes(checkpoint) - limits.disk_gb * 10**9
    _remove_unshared_blobs()
    if excess > 0:
        raise FairWhyError(
            f"The server's {limits.disk_gb:g} GB for models are in use; retry when other jobs have ended."
        )


def _remove_unshared_blobs() -> None:
    """An earlier release let Xet keep its blobs beside the repositories' folders, which only link to them."""
    linked = {link.resolve() for link in submissions_cache().glob("models--*/blobs/*")}
    for blob in submissions_cache().glob("blobs/*/*"):
        if blob.with_suffix("").resolve() not in linked:
            blob.unlink(missing_ok=True)
