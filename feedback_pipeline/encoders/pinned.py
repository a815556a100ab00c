"""The models that the defaults download, each at one commit: a push to the Hub must not change anyone's rows."""

SENTENCE_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
ENTAILMENT_MODEL = "cross-encoder/nli-MiniLM2-L6-H768"
NAMES_MODEL = "dslim/distilbert-NER"
BASE_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

REVISIONS = {
    SENTENCE_ENCODER: "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
    ENTAILMENT_MODEL: "b95119ce93d3e065de6214e38cd4a97b0f2f2c6d",
    NAMES_MODEL: "dfa2838a127384aabb82ed7719e16dab84c42a2a",
    BASE_MODEL: "12fd25f77366fa6b3b4b768ec3050bf629380bac",
}
