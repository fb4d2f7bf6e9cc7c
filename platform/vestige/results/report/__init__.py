"""report.html: a run or a sweep in one offline page."""
