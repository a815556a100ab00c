"""Publishing the sentence encoder, so that an assistant can match rules without torch."""

from feedback_pipeline.client.sources import ENCODER_FILES as FILES
from feedback_pipeline.contract.release import Encoder
from feedback_pipeline.encoders import exports
from feedback_pipeline.encoders.running import loading
from feedback_pipeline.hashing import file_digest
from feedback_pipeline.storage.place import Place


def publish(name: str, place: Place) -> Encoder:
    """Put the encoder beside the release files."""
    with loading(name, "patterns.encoder"):
        exported = exports.sentence_encoder(name)
    sha256 = file_digest(exported / exports.WEIGHTS)
    encoder = Encoder(name=name, location=f"encoders/{sha256[:16]}", sha256=sha256)
    for file in FILES:
        if not (target := place.root / "releases" / encoder.location / file).exists():
            place.write_file(exported / file, target)
    return encoder
