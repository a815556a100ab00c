"""The collector's API and the review pages. The HTTP routes of the collector are public; the code is internal."""
