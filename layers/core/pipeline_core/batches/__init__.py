"""One workflow over many rows, under one budget. Each row is an ordinary task."""
