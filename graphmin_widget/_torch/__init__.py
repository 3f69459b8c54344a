"""Every use of torch's private APIs. Each has a contract test in tests/_torch."""
