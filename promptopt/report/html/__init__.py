"""`report`: a task's history and errors as one offline HTML page."""
