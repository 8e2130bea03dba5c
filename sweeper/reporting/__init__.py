"""A result for people: the HTML report, figures for papers, and tidy CSV."""
