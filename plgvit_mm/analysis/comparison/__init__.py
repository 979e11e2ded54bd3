"""The parts of ``plgvit compare``: equal schedules, run folders, the test for noise, and the table and plot."""
