"""Where bytes live: volumes and their hosts, drives and buckets behind one interface, the cache, and memory maps."""
