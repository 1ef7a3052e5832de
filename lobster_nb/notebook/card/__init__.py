"""What a cell shows: a run's card, its buttons, reports and findings."""
