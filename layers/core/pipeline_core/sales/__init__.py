"""From a request to a paid task: quoting, selling, retries, resumes and published workflows."""
