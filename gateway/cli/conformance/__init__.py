"""`ordergate conformance`: takes an executor through real orders on a paper account."""
