"""How far each finding moves an answer, and whether the findings conflict."""
