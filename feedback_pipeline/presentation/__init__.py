"""Words and units for people, in English and Chinese, which the review pages and the report share. Internal."""
