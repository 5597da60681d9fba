"""Ways to show a report. They word and lay out; they decide nothing."""
