"""Answers as tables, JSON, CSV and pictures. No arithmetic happens here."""
