"""The submit language: from a submit file to job ads, entirely in the client."""
