"""Terminal tables, progress bars, plots and HTML, all made from plain records."""
