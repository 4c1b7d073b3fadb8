"""Where a tensor's bytes come from: this process, a server, or files."""
