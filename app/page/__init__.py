"""The live page, its HTTP server and the process that it runs in."""
