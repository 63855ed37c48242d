"""Feature dumps, linear probes, decoding, scores and floors."""
