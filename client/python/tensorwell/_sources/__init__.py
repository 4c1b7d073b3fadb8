"""Where a tensor's bytes come from: this process, or a server."""
