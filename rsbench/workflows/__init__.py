"""Jobs that join several subpackages."""
