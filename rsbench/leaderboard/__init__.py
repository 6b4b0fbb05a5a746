"""Published scores, submissions, comparisons and reports."""
