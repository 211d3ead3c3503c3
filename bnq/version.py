"""The one place that says which release this is. Reading the package's metadata would be slow."""

VERSION = "0.3.0"
