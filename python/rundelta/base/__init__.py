"""What every layer shares: errors, canonical JSON, digests and durable writes."""
