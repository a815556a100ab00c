"""Which language a text is in."""

import polars as pl

from feedback_pipeline.masking.finds import PLACEHOLDER

# The commonest words of English and of its neighbours in Latin script, without those that they share.
_ENGLISH = "the and of to is was that for with you your it this are be have has will we not on at by from"
_OTHER_LATIN = (
    "de la le les des du et est une vous el los las que y es por para una der die und das ist nicht ein "
    "sie il di che non è não um uma em și în cu este pe din het een van"
)


def language(text: pl.Expr) -> pl.Expr:
    """zh, en, mixed or other. A Latin word counts as much as two Chinese characters."""
    text = text.fill_null("").str.replace_all(PLACEHOLDER.pattern, " ")
    han = text.str.count_matches(r"\p{Han}")
    latin = 2 * text.str.count_matches(r"\p{Latin}+")
    foreign = text.str.count_matches(r"[\p{L}&&[^\p{Han}\p{Latin}]]")
    accented = text.str.count_matches(r"\b[a-z]*[ß-öø-ɏ&&\p{Ll}]\p{Latin}*")  # in words that aren't names

    def uses(words: str) -> pl.Expr:
        return text.str.to_lowercase().str.count_matches(rf"\b(?:{words.replace(' ', '|')})\b")

    return (
        pl.when((han + latin == 0) | (2 * foreign > han + latin))
        .then(pl.lit("other"))
        .when(han >= 0.7 * (han + latin))
        .then(pl.lit("zh"))
        .when(han >= 0.1 * (han + latin))
        .then(pl.lit("mixed"))
        .when(uses(_OTHER_LATIN) + accented > 2 * uses(_ENGLISH) + 1)
        .then(pl.lit("other"))
        .otherwise(pl.lit("en"))
    )
