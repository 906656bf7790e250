"""What the gateway does around the pipeline. Every interface shares these."""
